package apisync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/apiclient"
	"berth/internal/api/podspec"
	"berth/runtime"
	"berth/status"
)

// The kubelet's periods, which node controllers expect.
const (
	renewalsPerLease = 4
	heartbeatEvery   = 5 * time.Minute
)

// readinessTimeout is how long a starting agent may take to get ready, before it reports a node that was ready as not.
const readinessTimeout = 5 * time.Second

// runNodeStatus registers the node, reports its changes and renews its Lease.
func (p *Publisher) runNodeStatus(ctx context.Context) {
	p.awaitReadiness(ctx)
	loop := p.options.Loops.Add("node status", watchdogTimeout)
	defer loop.Leave()
	var lease *coordinationv1.Lease
	for failures := 0; ctx.Err() == nil; {
		node, err := p.syncNode(ctx)
		if node != nil {
			var leaseErr error
			lease, leaseErr = p.renewLease(ctx, node, lease)
			err = errors.Join(err, leaseErr, p.shareExtendedResources(node))
		}
		wait := p.options.RenewEvery
		if err == nil {
			failures = 0
		} else {
			failures++
			wait = min(2*apiclient.Retry(failures), wait)
		}
		if failures == quietFailures && !apiclient.Unreachable(err) {
			p.options.Log.Warn("cannot report the node to the API server, and will keep trying", "error", err)
		}
		if loop.Wait(ctx, p.nodeChanged, wait) != nil {
			return
		}
	}
}

// watchdogTimeout is more than the deadlines of all calls of one round.
const watchdogTimeout = 5 * time.Minute

func (p *Publisher) awaitReadiness(ctx context.Context) {
	timeout := time.After(readinessTimeout)
	for p.options.Store.ReadyCondition().Status != v1.ConditionTrue {
		select {
		case <-p.nodeChanged:
		case <-timeout:
			return
		case <-ctx.Done():
			return
		}
	}
}

// syncNode returns the stored node if there is one, even with an error.
func (p *Publisher) syncNode(ctx context.Context) (*v1.Node, error) {
	nodes := p.options.Client.Nodes()
	local := p.options.Store.DescribeNode(p.options.Node, p.options.NodeIP())
	stored, err := nodes.Get(ctx, local.Name)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("reading the Node: %w", err)
	}
	local.Status.NodeInfo.ContainerRuntimeVersion = p.options.RuntimeVersion(ctx)
	if err != nil {
		local.Status = mergeNodeStatus(v1.NodeStatus{}, local.Status, time.Now())
		stored, err = nodes.Create(ctx, &local)
		if err != nil {
			return nil, fmt.Errorf("registering the Node: %w", err)
		}
		p.options.Log.Info("registered the node")
		p.events.addForNode(v1.EventTypeNormal, "Registered", "the node has registered")
	}
	p.noteRegistration(stored)

	labels := map[string]string{}
	maps.Copy(labels, stored.Labels)
	maps.Copy(labels, local.Labels)
	annotations := map[string]string{}
	maps.Copy(annotations, stored.Annotations)
	maps.Copy(annotations, local.Annotations)
	next := *stored
	next.Status = mergeNodeStatus(stored.Status, local.Status, time.Now())
	if images := p.images.Load(); images != nil {
		next.Status.Images = *images
	}
	if !equality.Semantic.DeepEqual(next.Status, stored.Status) {
		written, err := nodes.UpdateStatus(ctx, &next)
		if err != nil {
			return stored, fmt.Errorf("updating the Node's status: %w", err)
		}
		p.announceConditions(stored.Status.Conditions, next.Status.Conditions)
		next = *written
	}
	if !maps.Equal(labels, stored.Labels) || !maps.Equal(annotations, stored.Annotations) {
		next.Labels, next.Annotations = labels, annotations
		if _, err := nodes.Update(ctx, &next); err != nil {
			return stored, fmt.Errorf("updating the Node's labels and annotations: %w", err)
		}
	}
	return stored, nil
}

func (p *Publisher) shareExtendedResources(node *v1.Node) error {
	if p.options.ExtendedResources == nil {
		return nil
	}
	return p.options.ExtendedResources(extendedIn(node.Status.Capacity))
}

// extendedIn returns the resources that only an administrator or a program of theirs can have put on a Node.
func extendedIn(resources v1.ResourceList) v1.ResourceList {
	extended := maps.Clone(resources)
	maps.DeleteFunc(extended, func(name v1.ResourceName, _ resource.Quantity) bool { return !podspec.IsExtended(name) })
	return extended
}

// noteRegistration lets the mirror pods be made, which name the node as their owner.
func (p *Publisher) noteRegistration(node *v1.Node) {
	p.mu.Lock()
	changed := p.nodeUID != node.UID
	p.nodeUID = node.UID
	p.mu.Unlock()
	if changed {
		p.enqueueStaticPods()
	}
}

func (p *Publisher) announceConditions(before, after []v1.NodeCondition) {
	for _, c := range after {
		begun := status.IsImpairment(c) && !slices.ContainsFunc(before, func(old v1.NodeCondition) bool { return old.Reason == c.Reason })
		if begun || slices.ContainsFunc(before, func(old v1.NodeCondition) bool { return old.Type == c.Type && old.Status != c.Status }) {
			kind := v1.EventTypeWarning
			if (c.Type == v1.NodeReady) == (c.Status == v1.ConditionTrue) {
				kind = v1.EventTypeNormal
			}
			p.events.addForNode(kind, c.Reason, cmp.Or(c.Message, string(c.Type)+" is now "+string(c.Status)))
		}
	}
}

// mergeNodeStatus is pure. It keeps others' conditions and resources, and changes nothing between heartbeats unless the node has.
func mergeNodeStatus(old, local v1.NodeStatus, now time.Time) v1.NodeStatus {
	merged, stamp := old, metav1.NewTime(now).Rfc3339Copy()
	merged.Addresses = local.Addresses
	merged.DaemonEndpoints = local.DaemonEndpoints
	merged.NodeInfo = local.NodeInfo
	merged.NodeInfo.ContainerRuntimeVersion = cmp.Or(local.NodeInfo.ContainerRuntimeVersion, old.NodeInfo.ContainerRuntimeVersion)
	// Docker neither tells whom a container runs as, nor always leaves out the image's groups.
	merged.Features = &v1.NodeFeatures{SupplementalGroupsPolicy: new(strings.HasPrefix(merged.NodeInfo.ContainerRuntimeVersion, runtime.Containerd+"://"))}
	merged.Capacity = overlay(old.Capacity, local.Capacity)
	// Of an extended resource, the whole capacity is allocatable.
	merged.Allocatable = overlay(extendedIn(merged.Capacity), local.Allocatable)
	// A node controller adds PIDPressure as Unknown to a node that stops reporting, and Berth has no measure to put in its place.
	merged.Conditions = slices.DeleteFunc(slices.Clone(old.Conditions), func(c v1.NodeCondition) bool {
		over := status.IsImpairment(c) && !slices.ContainsFunc(local.Conditions, func(now v1.NodeCondition) bool { return now.Type == c.Type })
		return over || c.Type == v1.NodePIDPressure && c.Status == v1.ConditionUnknown
	})
	for _, c := range local.Conditions {
		c.LastHeartbeatTime = stamp
		c.LastTransitionTime = stamp
		i := slices.IndexFunc(merged.Conditions, func(o v1.NodeCondition) bool { return o.Type == c.Type })
		if i < 0 {
			merged.Conditions = append(merged.Conditions, c)
			continue
		}
		if before := merged.Conditions[i]; before.Status == c.Status {
			c.LastTransitionTime = before.LastTransitionTime
			if before.Reason == c.Reason && before.Message == c.Message && now.Sub(before.LastHeartbeatTime.Time).Abs() < heartbeatEvery {
				c.LastHeartbeatTime = before.LastHeartbeatTime
			}
		}
		merged.Conditions[i] = c
	}
	return merged
}

func overlay(below, above v1.ResourceList) v1.ResourceList {
	merged := v1.ResourceList{}
	maps.Copy(merged, below)
	maps.Copy(merged, above)
	return merged
}

// renewLease returns the lease to renew next time, or nil if that must be read again.
func (p *Publisher) renewLease(ctx context.Context, node *v1.Node, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	leases := p.options.Client.NodeLeases()
	write := leases.Update
	if lease == nil {
		stored, err := leases.Get(ctx, node.Name)
		switch {
		case apierrors.IsNotFound(err):
			lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: v1.NamespaceNodeLease, Name: node.Name}}
			write = leases.Create
		case err != nil:
			return nil, fmt.Errorf("reading the Lease: %w", err)
		default:
			lease = stored
		}
	}
	lease.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
	lease.Spec.HolderIdentity = &node.Name
	lease.Spec.LeaseDurationSeconds = new(int32(math.Ceil(renewalsPerLease * p.options.RenewEvery.Seconds())))
	lease.Spec.RenewTime = new(metav1.NowMicro())
	renewed, err := write(ctx, lease)
	if err != nil {
		return nil, fmt.Errorf("renewing the Lease: %w", err)
	}
	return renewed, nil
}
