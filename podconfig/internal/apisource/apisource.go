// Package apisource watches the pods that an API server assigns to the node, and all that they use.
package apisource

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/desired"
	"berth/internal/agent/watchdog"
	"berth/internal/api/podspec"
	"berth/internal/mailbox"
	"berth/podconfig/internal/snapshot"
)

const (
	// cacheDelay is how long the cached pods wait for the API server, so that none starts only to be stopped.
	cacheDelay = 3 * time.Second
	// forceDeletedTTL is how long a forced deletion stays in the state. It need only outlast one delivery.
	forceDeletedTTL = time.Minute
)

// Options configure the source that watches an API server.
type Options struct {
	Client *apiclient.Client
	// Cache keeps the pods, with all that they use, on the disk.
	Cache bool
	// TokenMaxAge is how old a service account token gets at most, however long it is valid.
	TokenMaxAge time.Duration
	// Observer hears of the node's pods as the API server has them, mirror pods too.
	Observer apiclient.Observer[*v1.Pod]
}

type assignedPod struct {
	pod    desired.Pod
	needs  podspec.Needs
	claims []string
	config *desired.Config
}

// Source follows the pods that are bound to the node, and all that they use.
type Source struct {
	Options
	node    string
	log     *slog.Logger
	loops   *watchdog.Loops
	cache   *apiCache
	changed mailbox.Signal
	running sync.WaitGroup

	mu           sync.Mutex
	pods         map[types.UID]*assignedPod
	objects      map[podspec.Ref]*dependency[*desired.Object]
	tokens       map[tokenKey]*dependency[string]
	claims       map[claimKey]*dependency[*desired.Claim]
	forceDeleted map[types.UID]time.Time
	// listed is set by the first list. Before that, useCache lets the cached pods stand in.
	listed, useCache bool
	// restored means that the cache had this node's pods.
	restored bool
	lastGood time.Time
	err      error
}

// New reads only the cache.
func New(options Options, node, stateDir string, log *slog.Logger, loops *watchdog.Loops) *Source {
	s := &Source{
		Options:      options,
		node:         node,
		loops:        loops,
		log:          log.With("source", desired.SourceAPI),
		changed:      mailbox.NewSignal(),
		pods:         map[types.UID]*assignedPod{},
		objects:      map[podspec.Ref]*dependency[*desired.Object]{},
		tokens:       map[tokenKey]*dependency[string]{},
		claims:       map[claimKey]*dependency[*desired.Claim]{},
		forceDeleted: map[types.UID]time.Time{},
	}
	if s.Cache {
		s.cache = newAPICache(stateDir, s.log)
		stored := s.cache.load(s.node)
		s.restore(stored)
		s.restored = stored.Node == s.node
	}
	return s
}

// Run publishes each change, until ctx ends.
func (s *Source) Run(ctx context.Context, update func(snapshot.Source)) {
	defer s.running.Wait()
	s.running.Go(func() { s.Client.Pods("").Follow(ctx, "spec.nodeName", s.node, s, s.failed) })
	if s.cache != nil {
		s.running.Go(func() { s.cache.run(ctx) })
	}
	loop := s.loops.Add("assigned pods", 0)
	defer loop.Leave()
	cacheDue := time.After(cacheDelay)
	for {
		select {
		case <-loop.Pings:
		case <-ctx.Done():
			return
		case <-cacheDue:
			s.change(func() { s.useCache = true })
		case <-s.changed:
			update(s.refresh(ctx))
		}
	}
}

func (s *Source) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	s.changed.Notify()
}

func (s *Source) failed(err error) {
	s.change(func() {
		if s.err == nil || needsIntervention(err) && !needsIntervention(s.err) {
			s.log.Warn("cannot watch the API server; the pods keep running", "error", err)
		}
		s.err = err
		s.useCache = true
	})
}

// needsIntervention tells a failure that no waiting ends from the outage that often comes before it.
func needsIntervention(err error) bool {
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return distrusted || apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err)
}

// Listed implements apiclient.Observer.
func (s *Source) Listed(pods []*v1.Pod) {
	s.change(func() {
		if s.err != nil || !s.listed {
			s.log.Info("watching the API server", "pods", len(pods))
		}
		s.listed = true
		s.err = nil
		s.lastGood = time.Now()
		present := sets.New[types.UID]()
		for _, pod := range pods {
			s.put(pod)
			present.Insert(pod.UID)
			delete(s.forceDeleted, pod.UID)
		}
		maps.DeleteFunc(s.pods, func(uid types.UID, _ *assignedPod) bool { return !present.Has(uid) })
	})
	s.Observer.Listed(pods)
}

// Changed implements apiclient.Observer. Most changes are the agent's own status writes, which wake nothing.
func (s *Source) Changed(pod *v1.Pod) {
	s.mu.Lock()
	if s.put(pod) {
		s.changed.Notify()
	}
	s.mu.Unlock()
	s.Observer.Changed(pod)
}

// Deleted implements apiclient.Observer.
func (s *Source) Deleted(last *v1.Pod) {
	s.change(func() {
		if grace := last.DeletionGracePeriodSeconds; grace != nil && *grace == 0 && !desired.Terminal(last.Status.Phase) {
			s.forceDeleted[last.UID] = time.Now()
		}
		delete(s.pods, last.UID)
	})
	s.Observer.Deleted(last)
}

func (s *Source) put(stored *v1.Pod) (changed bool) {
	if _, isMirror := stored.Annotations[v1.MirrorPodAnnotationKey]; isMirror {
		return false
	}
	next := &assignedPod{pod: desired.FromStored(stored, desired.SourceAPI)}
	if old := s.pods[stored.UID]; old != nil {
		if old.pod.Revision() == next.pod.Revision() {
			return false
		}
		next.config = old.config
	}
	if !desired.Terminal(stored.Status.Phase) {
		next.needs = podspec.NeedsOf(stored.Namespace, &stored.Spec)
		if class, named := podspec.RuntimeClassOf(&stored.Spec); named {
			next.needs.Objects.Insert(class)
		}
		next.claims = podspec.ClaimNames(stored)
	}
	s.pods[stored.UID] = next
	return true
}

// refresh brings the watches, the pods' configurations and the cache in line with the pods.
func (s *Source) refresh(ctx context.Context) snapshot.Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.forceDeleted, func(_ types.UID, at time.Time) bool { return time.Since(at) > forceDeletedTTL })
	if s.listed {
		s.syncDependencies(ctx)
	}
	for _, p := range s.pods {
		if config := s.configFor(p); config.Revision() != p.config.Revision() {
			p.config = config
		}
	}
	result := s.Snapshot()
	if s.cache != nil && s.listed {
		s.cache.unsaved.Put(s.cacheContents(result.Assigned.Pods))
	}
	return result
}

// Snapshot is for the time before Run. Afterwards it needs the lock.
func (s *Source) Snapshot() snapshot.Source {
	result := snapshot.Source{
		Report:   desired.SourceReport{Name: desired.SourceAPI, Location: s.Client.Kubeconfig(), State: desired.OK, LastGood: s.lastGood},
		Assigned: snapshot.Assigned{Configs: map[types.UID]*desired.Config{}, ForceDeleted: sets.KeySet(s.forceDeleted)},
	}
	if !s.listed {
		result.Report.State = desired.Unread
		result.NotSynced = &desired.NotSynced{State: desired.SourceUnknown, Reason: "the API server has not been read yet"}
		if s.useCache && s.restored {
			result.NotSynced.State = desired.SourceStale
		}
	}
	if s.err != nil {
		result.Report.State = desired.Failing
		result.Report.Error = s.err.Error()
	}
	if !s.listed && !s.useCache {
		return result
	}
	file := desired.FileReport{Name: "pods", State: result.Report.State, LastGood: s.lastGood}
	for uid, p := range s.pods {
		result.Assigned.Pods = append(result.Assigned.Pods, p.pod)
		result.Assigned.Configs[uid] = p.config
		file.Pods = append(file.Pods, desired.FullName(p.pod.Pod))
	}
	for ref := range s.objects {
		file.Objects = append(file.Objects, ref.String())
	}
	slices.Sort(file.Pods)
	slices.Sort(file.Objects)
	slices.SortFunc(result.Assigned.Pods, func(a, b desired.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	result.Files = []snapshot.File{{Report: file}}
	return result
}
