package apisync

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/internal/mailbox"
	"berth/status"
)

const (
	// maxEvents bounds the memory that a long outage takes. The oldest go first.
	maxEvents = 1024
	// repeatEvery is how often the count of one repeating event is written at most.
	repeatEvery = 10 * time.Second
	// Events wait for a quiet period, as writing them would slow down the starts and stops that they tell of.
	eventQuietPeriod = 300 * time.Millisecond
	maxEventDelay    = 3 * time.Second
	// eventTTL is how long an event that has been written can still be counted up.
	eventTTL        = 10 * time.Minute
	maxEventMessage = 1024
	// Clients select a node's Events by the kubelet's name.
	eventSource         = "kubelet"
	reportingController = "berth-agent"
)

// series is an event with its repeats.
type series struct {
	about                 v1.ObjectReference
	kind, reason, message string
	first, last           time.Time
	count, written        int32
	due                   time.Time
}

// recorder writes Events one at a time and in order, so they never crowd out a status.
type recorder struct {
	client *apiclient.Client
	node   string
	log    *slog.Logger
	added  mailbox.Signal
	// resume ends the wait after a failure.
	resume mailbox.Signal

	mu     sync.Mutex
	series []*series
	// latest is when the last series began.
	latest time.Time
}

func newRecorder(client *apiclient.Client, node string, log *slog.Logger) *recorder {
	return &recorder{client: client, node: node, log: log, added: mailbox.NewSignal(), resume: mailbox.NewSignal()}
}

func (r *recorder) add(event status.Event) {
	if event.Other != nil {
		r.note(*event.Other, event.Type, event.Reason, event.Message)
		return
	}
	about := v1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: event.Pod.Namespace, Name: desired.ClusterName(event.Pod), UID: event.Pod.UID}
	if event.Container != "" {
		about.FieldPath = "spec.containers{" + event.Container + "}"
		if slices.ContainsFunc(event.Pod.Spec.InitContainers, func(c v1.Container) bool { return c.Name == event.Container }) {
			about.FieldPath = "spec.initContainers{" + event.Container + "}"
		} else if podspec.Ephemeral(&event.Pod.Spec, event.Container) != nil {
			about.FieldPath = "spec.ephemeralContainers{" + event.Container + "}"
		}
	}
	r.note(about, event.Type, event.Reason, event.Message)
}

// addForNode gives the node's name as its UID, which is what kubectl looks for.
func (r *recorder) addForNode(kind, reason, message string) {
	r.note(v1.ObjectReference{Kind: "Node", Name: r.node, UID: types.UID(r.node)}, kind, reason, message)
}

func (r *recorder) note(about v1.ObjectReference, kind, reason, message string) {
	now := time.Now()
	message = strings.ToValidUTF8(message[:min(len(message), maxEventMessage)], "")
	r.mu.Lock()
	defer r.mu.Unlock()
	r.series = slices.DeleteFunc(r.series, func(s *series) bool { return s.written == s.count && now.Sub(s.last) > eventTTL })
	i := slices.IndexFunc(r.series, func(s *series) bool { return s.about == about && s.reason == reason && s.message == message })
	if i < 0 {
		r.series = append(r.series[max(len(r.series)+1-maxEvents, 0):], &series{about: about, kind: kind, reason: reason, message: message, first: now})
		i = len(r.series) - 1
		r.latest = now
	}
	r.series[i].count++
	r.series[i].last = now
	r.added.Notify()
}

// next returns the oldest series that is due, with a copy of it, or else when to look again.
func (r *recorder) next() (due *series, copied series, wake <-chan time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var soonest time.Time
	for _, s := range r.series {
		due := s.due
		if due.IsZero() {
			due = s.first.Add(min(r.latest.Sub(s.first)+eventQuietPeriod, maxEventDelay))
		}
		switch {
		case s.written == s.count:
		case !due.After(time.Now()):
			return s, *s, nil
		case soonest.IsZero() || due.Before(soonest):
			soonest = due
		}
	}
	if !soonest.IsZero() {
		wake = time.After(time.Until(soonest))
	}
	return nil, series{}, wake
}

func (r *recorder) run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		due, copied, wake := r.next()
		if due == nil {
			select {
			case <-ctx.Done():
			case <-r.added:
			case <-wake:
			}
			continue
		}
		err := r.write(ctx, copied)
		if apiclient.Unreachable(err) {
			failures++
			select {
			case <-ctx.Done():
			case <-r.resume:
			case <-time.After(5 * apiclient.Retry(failures)):
			}
			continue
		}
		failures = 0
		// A refusal would come again, as in a namespace that is being deleted.
		if err != nil {
			r.log.Debug("an event was refused", "reason", copied.reason, "error", err)
		}
		r.mu.Lock()
		due.written = copied.count
		due.due = time.Now().Add(repeatEvery)
		r.mu.Unlock()
	}
}

func (r *recorder) write(ctx context.Context, s series) error {
	namespace := s.about.Namespace
	if namespace == "" {
		namespace = metav1.NamespaceDefault
	}
	// A name holds 253 characters, and the time takes 17 of them.
	prefix := strings.TrimRight(s.about.Name[:min(len(s.about.Name), 230)], ".-")
	event := &v1.Event{
		ObjectMeta:          metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("%s.%x", prefix, s.first.UnixNano())},
		InvolvedObject:      s.about,
		Type:                s.kind,
		Reason:              s.reason,
		Message:             s.message,
		Count:               s.count,
		FirstTimestamp:      metav1.NewTime(s.first),
		LastTimestamp:       metav1.NewTime(s.last),
		Source:              v1.EventSource{Component: eventSource, Host: r.node},
		ReportingController: reportingController,
		ReportingInstance:   r.node,
	}
	events := r.client.Events(namespace)
	if s.written > 0 {
		if _, err := events.Update(ctx, event); !apierrors.IsNotFound(err) {
			return err
		}
	}
	_, err := events.Create(ctx, event)
	return err
}
