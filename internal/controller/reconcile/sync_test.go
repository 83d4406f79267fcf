package reconcile

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/internal/api"
	"berth/internal/api/catalog/catalogtest"
	"berth/internal/api/refusal"
	"berth/internal/controller/cache"
)

// scriptedEnv answers each Send from a list, whose last answer repeats, and writes down what the Syncer does.
type scriptedEnv struct {
	answers []error
	calls   []string
	// reading is called at each Read, and gives its error.
	reading func() error
	awaited cache.Kind
}

func (e *scriptedEnv) Send(_ context.Context, write Write) (cache.Object, error) {
	e.calls = append(e.calls, "send")
	answer := e.answers[0]
	if len(e.answers) > 1 {
		e.answers = e.answers[1:]
	}
	if answer != nil {
		return nil, answer
	}
	return write.Object, nil
}

func (e *scriptedEnv) Read(context.Context, cache.Object) (cache.Object, error) {
	e.calls = append(e.calls, "read")
	if e.reading != nil {
		return nil, e.reading()
	}
	return nil, nil
}

func (e *scriptedEnv) Await(_ context.Context, kind cache.Kind, _ func() bool) error {
	e.awaited = kind
	e.calls = append(e.calls, "await")
	return nil
}

func (e *scriptedEnv) Pause(_ context.Context, delay time.Duration) error {
	if delay >= UnknownOutcomeWindow {
		e.calls = append(e.calls, "window")
	}
	return nil
}

func (*scriptedEnv) Record(Event) {}

func (*scriptedEnv) Each(count int, work func(int)) {
	for i := range count {
		work(i)
	}
}

func TestOnlyAnUnknownOutcomeIsRepeatedAndWaitedOut(t *testing.T) {
	pods := v1.Resource("pods")
	internal := apierrors.NewInternalError(errors.New("failed"))
	conflict := apierrors.NewConflict(pods, "a", errors.New("changed"))
	tooMany := apierrors.NewTooManyRequests("the budget allows no disruption", 0)
	const refused = "send: failure"
	const unknown = "send send send send window read await: failure"
	for _, test := range []struct {
		name    string
		verb    Verb
		answers []error
		want    string
	}{
		{"a success", Create, []error{nil}, "send await: done"},
		{"a 403", Create, []error{apierrors.NewForbidden(pods, "a", errors.New("no"))}, refused},
		{"a webhook's 500", Create, []error{refusal.Mark(internal)}, refused},
		{"a webhook's 409", Update, []error{refusal.Mark(conflict)}, refused},
		{"a budget's 429", Update, []error{tooMany}, refused},
		{"a refused delete, which may have begun", Delete, []error{tooMany}, "send read await: failure"},
		{"the store's 409", Update, []error{conflict}, "send read await: again"},
		{"the store's 500", Create, []error{internal}, unknown},
		{"a timeout", Create, []error{apierrors.NewTimeoutError("no answer", 0)}, unknown},
		{"a broken connection", Create, []error{io.ErrUnexpectedEOF}, unknown},
		{"no answer, and then refusals", Create, []error{internal, refusal.Mark(internal)}, unknown},
		{"no answer, and then a webhook's 409", Update, []error{internal, refusal.Mark(conflict)}, unknown},
		{"no answer, and then a success", Create, []error{internal, nil}, "send send await: done"},
		{"no answer to a create that has landed", Create, []error{internal, apierrors.NewAlreadyExists(pods, "a")}, "send send read await: again"},
	} {
		env := &scriptedEnv{answers: test.answers}
		syncer := Syncer{State: cache.NewState(api.NewCatalog().Snapshot()), Env: env}
		outcome, err := syncer.Execute(t.Context(), Do(Write{Verb: test.verb, Object: &v1.Pod{}}))
		end := "done"
		switch {
		case err != nil:
			t.Fatal(err)
		case outcome.Failure != nil:
			end = "failure"
		case outcome.Again:
			end = "again"
		}
		if got := strings.Join(env.calls, " ") + ": " + end; got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestAQuestionThatTheStoreCannotAnswerBacksOff(t *testing.T) {
	for _, answer := range []error{apierrors.NewBadRequest("no such name"), apierrors.NewNotFound(schema.GroupResource{}, ""), io.ErrUnexpectedEOF} {
		env := &scriptedEnv{reading: func() error { return answer }}
		syncer := Syncer{State: cache.NewState(api.NewCatalog().Snapshot()), Env: env}
		plan := Do(Write{Verb: ConfirmAbsent, Object: &v1.ConfigMap{}}).Then(Write{Verb: Delete, Object: &v1.Pod{}})
		outcome, err := syncer.Execute(t.Context(), plan)
		if calls := strings.Join(env.calls, " "); err != nil || outcome.Failure == nil || calls != "read read read read" {
			t.Errorf("%v: got %+v and %v after %q", answer, outcome, err, calls)
		}
	}
}

func TestAWriteWaitsForTheTableThatItWasComparedWith(t *testing.T) {
	resources := api.NewCatalog()
	without := resources.Snapshot()
	resources.SetCustom(catalogtest.Widgets())
	state := cache.NewState(resources.Snapshot())
	first := state.KindNamed(schema.GroupKind{Group: catalogtest.Group, Kind: "Widget"})
	env := &scriptedEnv{answers: []error{nil}, reading: func() error {
		state.SetResources(without)
		state.SetResources(resources.Snapshot())
		return nil
	}}
	write := Write{Verb: SetOwnership, Object: first.Named(cache.Key{Namespace: "default", Name: "a"}, "1")}
	if _, err := (Syncer{State: state, Env: env}).Execute(t.Context(), Do(write)); err != nil {
		t.Fatal(err)
	}
	if env.awaited != first || !first.Removed() {
		t.Error("it waits for a table whose changes its test does not see")
	}
}
