package lifecycle

import (
	"context"
	"log/slog"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/backoff"
	"berth/internal/mailbox"
	"berth/internal/podfs"
	"berth/internal/podspec"
	"berth/internal/statefile"
	"berth/runtime"
)

// worker owns one pod. Only its goroutine touches what is below the mailboxes; steps run beside it and report back.
type worker struct {
	*Options
	uid    types.UID
	folder podfs.Folder

	wishes mailbox.Box[wish]
	// lastSent belongs to the Manager.
	lastSent wish
	changed  mailbox.Bell
	doubted  mailbox.Bell

	log   *slog.Logger
	state situation
	// stored is the record as the disk has it.
	stored record
	tasks  tasks
	// sight is how the last observation went. Nothing is decided on one that is stale.
	sight  setback
	stale  bool
	gone   bool
	report report
}

func newWorker(options *Options, uid types.UID, first wish, doubted mailbox.Bell) *worker {
	w := &worker{
		Options: options, uid: uid, folder: podfs.Of(options.Owner.Root, uid),
		wishes: mailbox.New[wish](), lastSent: first, changed: mailbox.NewBell(), doubted: doubted,
		log:   options.Log.With("uid", uid),
		state: situation{images: map[string]runtime.Image{}, setbacks: map[step]setback{}, backOff: options.BackOff},
		tasks: newTasks(), stale: true, report: report{started: time.Now()},
	}
	w.accept(first)
	return w
}

func (w *worker) stateFile() statefile.File[record] {
	return statefile.File[record]{Path: w.folder.StatePath()}
}

// run returns when the pod is gone or ctx ends.
func (w *worker) run(ctx context.Context) {
	var err error
	if w.stored, _, err = w.stateFile().Load(); err != nil {
		w.log.Warn("cannot read the pod's state; a stop in progress starts over", "error", err)
	}
	w.state.record = w.stored
	defer w.finishTasks()
	for !w.gone && ctx.Err() == nil {
		wake := w.advance(ctx)
		w.await(ctx, wake)
	}
	if w.gone {
		w.Status.DeletePod(w.uid)
		if w.report.pod != nil {
			w.log.Info("pod is gone")
		}
	}
}

// advance observes, decides and acts. It returns when to do so again if nothing happens.
func (w *worker) advance(ctx context.Context) (wake time.Time) {
	defer w.publish()
	if w.state.wish.outage != "" {
		return time.Time{}
	}
	if w.stale && !w.observe(ctx) {
		return w.sight.retryAt
	}
	w.state.now = time.Now()
	w.state.refusal = w.refusal()
	decided := decide(w.state)
	w.logNewStops(decided.record)
	w.state.record, w.report.plan = decided.record, decided
	w.save()
	return earliest(decided.wake, w.launch(ctx, decided.steps))
}

// await blocks until something happens, and then takes in all else that has happened.
func (w *worker) await(ctx context.Context, wake time.Time) {
	var alarm <-chan time.Time
	if !wake.IsZero() {
		alarm = time.After(time.Until(wake))
	}
	for first := true; first || len(w.wishes)+len(w.changed)+len(w.tasks.results) > 0; first = false {
		select {
		case <-ctx.Done():
			return
		case wish := <-w.wishes:
			w.accept(wish)
		case result := <-w.tasks.results:
			w.complete(result)
		case <-w.changed:
			w.stale = true
		case <-alarm:
			w.stale = true
		}
	}
}

func (w *worker) accept(next wish) {
	if w.state.wish.outage != "" && next.outage == "" {
		w.stale = true
		clear(w.state.setbacks)
	}
	if next.pod != nil && next.pod != w.report.pod {
		w.describe(next.pod)
	}
	w.state.wish = next
}

func (w *worker) describe(pod *v1.Pod) {
	w.report.pod = pod
	w.log = w.Log.With("pod", fullName(pod), "uid", w.uid)
}

// refusal applies only before the first start: an upgrade of the agent must not abandon a running pod.
func (w *worker) refusal() string {
	if w.state.wish.pod == nil || len(w.state.observed.Containers) > 0 {
		return ""
	}
	return strings.Join(podspec.Review(w.state.wish.pod).Refusals, "; ")
}

func (w *worker) observe(ctx context.Context) (fresh bool) {
	if w.sight.err != nil && time.Now().Before(w.sight.retryAt) {
		return false
	}
	bounded, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	observed, err := w.Runtime.Inspect(bounded, w.uid)
	if err != nil {
		if ctx.Err() == nil {
			w.sight = w.setBack(w.sight, "inspect", err, retryPolicy())
		}
		return false
	}
	w.state.hasGarbage = w.Collector.HasGarbage(observed)
	observed = withVanished(observed, w.state.observed, time.Now())
	w.logExits(observed)
	w.state.observed, w.state.attachment = observed, w.Network.Lookup(w.uid)
	w.sight, w.stale = setback{}, false
	w.adopt()
	return true
}

// withVanished keeps the last run of a container that was removed behind the agent's back,
// so that its restart count holds and a finished container does not run again.
func withVanished(observed, before runtime.Pod, now time.Time) runtime.Pod {
	for i := range before.Containers {
		old := before.Containers[i]
		current := observed.Latest(old.Labels.Name)
		if old.State == runtime.Created || before.Latest(old.Labels.Name).ID != old.ID || current != nil && current.Labels.Attempt >= old.Labels.Attempt {
			continue
		}
		if old.State == runtime.Running {
			old.Exit = runtime.Exit{Code: 137, Reason: "ContainerStatusUnknown", Message: "the container was removed by something other than Berth", Time: now}
		}
		old.State, old.Unreleased = runtime.Exited, false
		observed.Containers = append(observed.Containers, old)
	}
	return observed
}

// save goes on after a failure: a full disk must not keep a pod from stopping.
func (w *worker) save() {
	if w.gone || w.state.record.equal(w.stored) {
		return
	}
	if err := w.stateFile().Save(w.state.record); err != nil {
		w.log.Warn("cannot store the pod's state; after a restart of the agent, a stop in progress would start over", "error", err)
		return
	}
	w.stored = w.state.record
}

func (w *worker) logNewStops(next record) {
	for _, c := range w.state.observed.Containers {
		if stop := next.Runs[c.ID].Stop; stop.begun() && !w.state.record.Runs[c.ID].Stop.begun() {
			w.log.Info("stopping container", "container", c.Labels.Name, "cause", stop.Detail, "deadline", stop.Deadline)
		}
	}
}

func (w *worker) logExits(observed runtime.Pod) {
	for _, c := range observed.Containers {
		before := w.state.observed.Latest(c.Labels.Name)
		if c.State == runtime.Exited && before != nil && before.ID == c.ID && before.State != runtime.Exited {
			w.log.Info("container exited", "container", c.Labels.Name, "code", c.Exit.Code, "reason", c.Exit.Reason)
		}
	}
}

// setBack notes a failure, and logs it unless it repeats the last.
func (w *worker) setBack(last setback, what string, err error, policy backoff.Policy) setback {
	if transient(err) {
		w.doubted.Ring()
	}
	if last.err == nil || last.err.Error() != err.Error() {
		w.log.Warn("step failed and will be retried", "step", what, "error", err)
	}
	return setback{err: err, count: last.count + 1, retryAt: time.Now().Add(policy.Delay(last.count + 1))}
}

func retryPolicy() backoff.Policy {
	return backoff.Policy{Start: 100 * time.Millisecond, Max: 10 * time.Second}
}
