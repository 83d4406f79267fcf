package podnet

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/containernetworking/cni/libcni"
	cnitypes "github.com/containernetworking/cni/pkg/types/100"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Fence enforces NetworkPolicies.
type Fence interface {
	// Add returns once the policies hold for a pod. Until then it is not attached, and so starts no container.
	Add(ctx context.Context, pod *v1.Pod, link Link) error
	// Remove is for a pod that has given its address back. It must not block.
	Remove(uid types.UID)
}

// Link is how a pod is connected. It is part of a stored format.
type Link struct {
	UID       types.UID  `json:"uid"`
	Namespace string     `json:"namespace"`
	Address   netip.Addr `json:"address"`
	// Port is the node's end of it, or "" on the user's network. Bridged means that it is a port of the built-in bridge.
	Port    string `json:"port,omitempty"`
	Bridged bool   `json:"bridged,omitempty"`
}

// SetFence must come before any pod is attached or detached.
func (n *Network) SetFence(fence Fence) { n.fence = fence }

func (n *Network) fencePod(ctx context.Context, pod *v1.Pod, r record) error {
	if n.fence == nil || !r.address().IsValid() {
		return nil
	}
	link, err := n.linkOf(pod.UID, r)
	if err != nil {
		return err
	}
	return n.fence.Add(ctx, pod, link)
}

// Links are those of this agent's attached pods.
func (n *Network) Links() (links []Link) {
	// What cannot be listed has none.
	uids, _ := n.recordedPods()
	for _, uid := range uids {
		r, _, _ := n.file(uid).Load()
		if !n.owns(r) || !r.address().IsValid() {
			continue
		}
		link, err := n.linkOf(uid, r)
		if err != nil {
			n.options.Log.Warn("NetworkPolicies have no effect on a pod until it is replaced", "uid", uid, "error", err)
		}
		links = append(links, link)
	}
	return links
}

func (n *Network) linkOf(uid types.UID, r record) (link Link, err error) {
	link = Link{UID: uid, Namespace: r.Namespace, Address: r.address()}
	if r.Range.IsValid() {
		link.Port = linkName(uid)
	} else if name, _ := hostLocalSubnets(r.Config); name == builtInName {
		link.Port, err = n.bridgePort(uid, r)
		link.Bridged = link.Port != ""
	}
	return link, err
}

// bridgePort goes by CNI's cache, as the plugin names the link. It is "" for another network that has the built-in one's name.
func (n *Network) bridgePort(uid types.UID, r record) (port string, err error) {
	list, err := libcni.NetworkConfFromBytes(r.Config)
	if err != nil {
		return "", fmt.Errorf("parsing the pod's stored CNI configuration: %w", err)
	}
	cached, err := n.cni.GetNetworkListCachedResult(list, r.runtimeConf(uid, ""))
	if err != nil {
		return "", fmt.Errorf("reading CNI's cache: %w", err)
	}
	if cached == nil {
		return "", errors.New("CNI's cache does not have the pod's link")
	}
	result, err := cnitypes.NewResultFromResult(cached)
	if err != nil {
		return "", fmt.Errorf("converting the CNI plugins' result: %w", err)
	}
	// The plugin lists the bridge, the node's end and the pod's.
	if links := result.Interfaces; len(links) > 1 && links[0].Name == BridgeName {
		return links[1].Name, nil
	}
	return "", nil
}
