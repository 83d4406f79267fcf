// Package link joins the controllers to the API: it fills their state, and sends their writes and Events.
package link

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"berth/internal/backoff"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

const (
	callTimeout = reconcile.DoubtWindow / 3
	// maxWritesAtOnce is for each stage of a plan. etcd commits writes that come together in one flush.
	maxWritesAtOnce = 32
	// These bound all controllers together, so that a rush of them delays no other request for long.
	// Creates have the lesser share, as each brings more work after it.
	createSeats, writeSeats = 8, 16
)

// Clients are the ways to the API.
type Clients struct {
	// REST and Scheme know every kind of the state.
	REST     rest.Interface
	Scheme   *runtime.Scheme
	Metadata metadata.Interface
	Stores   Stores
	Events   record.EventSink
}

// Link implements reconcile.Env.
type Link struct {
	state           *cache.State
	clients         Clients
	events          record.EventBroadcaster
	recorder        record.EventRecorder
	creates, writes *semaphore.Weighted
}

// New returns a Link whose Events are recorded until ctx ends.
func New(ctx context.Context, clients Clients, state *cache.State) *Link {
	events := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{SpamKeyFunc: spamKey}))
	events.StartRecordingToSink(clients.Events)
	return &Link{state: state, clients: clients, events: events, creates: semaphore.NewWeighted(createSeats), writes: semaphore.NewWeighted(writeSeats)}
}

// spamKey gives each reason its own allowance, so that the many steps of one rollout do not hide why the next began.
func spamKey(event *v1.Event) string {
	about := event.InvolvedObject
	return strings.Join([]string{event.Source.Component, about.Kind, about.Namespace, about.Name, string(about.UID), event.Reason}, "/")
}

// As returns a Link whose Events name a controller as their source.
func (l Link) As(controller string) *Link {
	l.recorder = l.events.NewRecorder(l.clients.Scheme, v1.EventSource{Component: controller})
	return &l
}

func (l *Link) request(verb string, resource cache.Resource, namespace string) *rest.Request {
	return l.clients.REST.Verb(verb).AbsPath(resource.Prefix()).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Plural)
}

func (l *Link) about(verb string, object cache.Object) *rest.Request {
	// The library would repeat some calls by itself, and hide that the first may have taken effect.
	return l.request(verb, l.state.KindOf(object).Resource(), object.GetNamespace()).Timeout(callTimeout).MaxRetries(0)
}

// Send implements reconcile.Env.
func (l *Link) Send(ctx context.Context, write reconcile.Write) (cache.Object, error) {
	if write.Verb == reconcile.ConfirmReleased {
		return nil, l.confirmReleased(ctx, write.Object)
	}
	seats := l.writes
	if write.Verb == reconcile.Create {
		seats = l.creates
	}
	if err := seats.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer seats.Release(1)
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stored, err := l.send(ctx, write)
	object, _ := stored.(cache.Object)
	return object, err
}

func (l *Link) send(ctx context.Context, write reconcile.Write) (runtime.Object, error) {
	object, name, stores, resource := write.Object, write.Object.GetName(), l.clients.Stores, l.state.KindOf(write.Object).Resource().Plural
	switch write.Verb {
	case reconcile.Create:
		return stores.Create(ctx, resource, object.DeepCopyObject())
	case reconcile.Update:
		if stored, err := stores.Update(ctx, resource, object.DeepCopyObject()); !errors.Is(err, errors.ErrUnsupported) {
			return stored, err
		}
		// The encoder sets an object's kind for a moment, and others may be reading this one.
		return l.about(http.MethodPut, object).Name(name).Body(object.DeepCopyObject()).Do(ctx).Get()
	case reconcile.UpdateStatus:
		return stores.UpdateStatus(ctx, resource, object.DeepCopyObject())
	case reconcile.SetOwnership:
		patch, err := ownershipPatch(object)
		if err != nil {
			return nil, err
		}
		return l.about(http.MethodPatch, object).Name(name).SetHeader("Content-Type", string(types.MergePatchType)).Body(patch).Do(ctx).Get()
	case reconcile.Delete:
		if _, isPod := object.(*v1.Pod); isPod {
			return nil, stores.DeletePod(ctx, object.GetNamespace(), name, deleteOptions(write))
		}
		return nil, l.about(http.MethodDelete, object).Name(name).Body(deleteOptions(write)).Do(ctx).Error()
	case reconcile.Bind:
		binding := &v1.Binding{
			ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: name, UID: object.GetUID()},
			Target:     v1.ObjectReference{Kind: "Node", Name: object.(*v1.Pod).Spec.NodeName},
		}
		return nil, stores.Bind(ctx, binding)
	}
	return nil, apierrors.NewBadRequest(fmt.Sprintf("%s is not a write", write.Verb))
}

func ownershipPatch(object cache.Object) ([]byte, error) {
	type metadata struct {
		// A new object of the same name has another version, so the version stands for the UID too.
		ResourceVersion string                  `json:"resourceVersion"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
		Finalizers      []string                `json:"finalizers"`
	}
	return json.Marshal(map[string]metadata{"metadata": {object.GetResourceVersion(), object.GetOwnerReferences(), object.GetFinalizers()}})
}

func deleteOptions(write reconcile.Write) *metav1.DeleteOptions {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(write.Object.GetUID())}}
	if write.Deletion.Force {
		options.GracePeriodSeconds = new(int64(0))
	}
	if write.Deletion.IfUnchanged {
		options.Preconditions.ResourceVersion = new(write.Object.GetResourceVersion())
	}
	// Without a policy, the API would orphan the pods of a Job or a ReplicationController.
	switch {
	case write.Deletion.Foreground:
		options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	case !slices.Contains(write.Object.GetFinalizers(), metav1.FinalizerOrphanDependents) && !slices.Contains(write.Object.GetFinalizers(), metav1.FinalizerDeleteDependents):
		options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	}
	return options
}

// Read implements reconcile.Env.
func (l *Link) Read(ctx context.Context, like cache.Object) (cache.Object, error) {
	stored, err := l.about(http.MethodGet, like).Name(like.GetName()).Do(ctx).Get()
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	object, _ := stored.(cache.Object)
	return object, err
}

// Await implements reconcile.Env.
func (*Link) Await(ctx context.Context, kind cache.Kind, holds func() bool) error {
	return kind.Await(ctx, holds)
}

// Pause implements reconcile.Env.
func (*Link) Pause(ctx context.Context, delay time.Duration) error { return backoff.Wait(ctx, delay) }

// Each implements reconcile.Env.
func (*Link) Each(count int, work func(int)) {
	var group errgroup.Group
	group.SetLimit(maxWritesAtOnce)
	for i := range count {
		group.Go(func() error { work(i); return nil })
	}
	_ = group.Wait()
}

// Record implements reconcile.Env.
func (l *Link) Record(note reconcile.Note) {
	kind := v1.EventTypeNormal
	if note.Warning {
		kind = v1.EventTypeWarning
	}
	l.recorder.Event(note.About, kind, note.Reason, note.Message)
}
