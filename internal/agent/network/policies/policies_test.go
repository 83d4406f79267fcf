package policies

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/desired"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/network/policyrules"
	"berth/internal/api/policyfeed"
)

// These tests plan rounds and never write one, so they leave the kernel alone.

func testOptions(t *testing.T) Options {
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	return Options{
		Files:   Files{Stored: filepath.Join(dir, "policies.json"), UntilReboot: filepath.Join(dir, "run.json")},
		Network: podnet.New(podnet.Options{StateDir: dir, RunDir: dir, Log: log}),
		Client:  &apiclient.Client{},
		NodeIP:  func() string { return "192.0.2.1" },
		Changed: func() {},
		Log:     log,
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// isolateDB selects the pods of dbPod.
func isolateDB() policyfeed.Update {
	return policyfeed.Update{Policies: []policyfeed.Policy{{Namespace: "x", Name: "db", Spec: &networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}},
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
	}}}}
}

func dbPod(source string) *v1.Pod {
	return &v1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "x", Name: source, UID: types.UID(source), Labels: map[string]string{"app": "db"}, Annotations: map[string]string{desired.SourceAnnotation: source},
	}}
}

func linkOf(pod *v1.Pod, address string) podnet.Link {
	return podnet.Link{UID: pod.UID, Namespace: pod.Namespace, Address: netip.MustParseAddr(address), Port: "veth" + pod.Name}
}

func TestAPodWaitsForARoundThatHasItAndSharesItsFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, pod := New(testOptions(t)), dbPod(desired.SourceAPI)
		e.Update(desired.State{})
		e.take(isolateDB())
		earlier, _ := e.plan()
		added := make(chan error, 1)
		go func() { added <- e.Add(t.Context(), pod, linkOf(pod, "10.58.0.2")) }()
		synctest.Wait()
		close(earlier.done)
		synctest.Wait()
		if len(added) > 0 {
			t.Fatal("a round from before the pod has let it start")
		}
		current, _ := e.plan()
		if !e.compiler.Isolates(netip.MustParseAddr("10.58.0.2")) {
			t.Error("the next round does not isolate the pod")
		}
		current.err = errors.New("the kernel refuses")
		close(current.done)
		if err := <-added; !errors.Is(err, current.err) {
			t.Errorf("the pod got %v", err)
		}
	})
}

func TestWithoutAPolicyNoPodWaitsAndNothingIsWritten(t *testing.T) {
	e, pod := New(testOptions(t)), dbPod(desired.SourceAPI)
	e.Update(desired.State{})
	must(t, e.Add(t.Context(), pod, linkOf(pod, "10.58.0.2")))
	if _, w := e.plan(); w.wanted || w.record != nil {
		t.Errorf("the work is %+v", w)
	}
}

func TestAPolicySelectsOnlyThePodsOfItsScopeEvenWhenNoSourceListsThem(t *testing.T) {
	for scope, want := range map[policyrules.Scope]string{policyrules.Cluster: "api file", policyrules.Local: "file local"} {
		e := New(testOptions(t))
		sources := []string{desired.SourceAPI, desired.SourceFile, desired.SourceLocal}
		for i, source := range sources {
			must(t, e.Add(t.Context(), dbPod(source), linkOf(dbPod(source), fmt.Sprint("10.0.0.", i))))
		}
		e.Update(desired.State{})
		e.apply(scope, isolateDB())
		e.plan()
		var isolated []string
		for i, source := range sources {
			if e.compiler.Isolates(netip.MustParseAddr(fmt.Sprint("10.0.0.", i))) {
				isolated = append(isolated, source)
			}
		}
		if got := strings.Join(isolated, " "); got != want {
			t.Errorf("a policy of scope %d isolates the pods of %q, want %q", scope, got, want)
		}
	}
}

func TestAnAddressThatChangesHandsLosesItsConnections(t *testing.T) {
	e, old, next := New(testOptions(t)), dbPod(desired.SourceAPI), dbPod(desired.SourceFile)
	next.Labels = nil
	must(t, e.Add(t.Context(), old, linkOf(old, "10.58.0.2")))
	must(t, e.Add(t.Context(), next, linkOf(next, "10.58.0.2")))
	e.Remove(old.UID)
	e.Update(desired.State{})
	e.take(isolateDB())
	if _, w := e.plan(); fmt.Sprint(w.freed) != "[10.58.0.2]" || !w.wanted || e.compiler.Isolates(w.freed[0]) {
		t.Errorf("the work is %+v", w)
	}
}

func TestPodsWaitWhileTheStoredPoliciesAreLost(t *testing.T) {
	for name, lose := range map[string]func(Files) error{
		"damaged": func(f Files) error { return os.WriteFile(f.Stored, []byte(`{"version":1,`), 0o600) },
		"deleted": func(f Files) error { return f.run().Save(runRecord{Scopes: scopes{Cluster: true}}) },
	} {
		options, onNode := testOptions(t), &v1.Pod{Spec: v1.PodSpec{HostNetwork: true}}
		must(t, lose(options.Files))
		e := New(options)
		e.Update(desired.State{})
		message, _ := e.Awaited(&v1.Pod{})
		_, onNodeWaits := e.Awaited(onNode)
		if _, w := e.plan(); w.unknown == nil || !strings.Contains(message, "policies.json") || onNodeWaits {
			t.Errorf("%s: the work is %+v, a pod hears %q, and one with hostNetwork waits: %t", name, w, message, onNodeWaits)
		}
		e.take(policyfeed.Update{Reset: true})
		if message, waiting := e.Awaited(&v1.Pod{}); waiting {
			t.Errorf("%s: after the feed's first update, a pod still hears %q", name, message)
		}
	}
}

func TestTheRulesStayWhileTheManifestsAreUnknown(t *testing.T) {
	options := testOptions(t)
	must(t, options.Files.run().Save(runRecord{Scopes: scopes{Local: true}}))
	e := New(options)
	e.Update(desired.State{NotSynced: map[string]desired.NotSynced{desired.SourceHTTP: {State: desired.SourceUnknown, Reason: "no answer"}}})
	if _, w := e.plan(); !strings.Contains(fmt.Sprint(w.unknown), "no answer") {
		t.Errorf("the work is %+v", w)
	}
	e.Update(desired.State{})
	if _, w := e.plan(); w.unknown != nil || w.wanted {
		t.Errorf("once they are known to have no policy, the work is %+v", w)
	}
}

// firstFormat is what the first release with policies stores. Every later one must read it.
const firstFormat = `{"version":1,"data":{"reset":true,"revision":7,
	"policies":[{"namespace":"x","name":"db","spec":{"podSelector":{},"policyTypes":["Ingress"]}}],
	"namespaces":[{"name":"x","labels":{"team":"ops"}}],
	"groups":[{"namespace":"x","labels":{"app":"web"},"ports":[{"name":"http","protocol":"TCP","number":80}],"addresses":["10.58.0.2"]}],
	"own":{"10.58.0.2":{"Namespace":"x","Name":"web"}}}}`

func TestAHaltKeepsThePodsAddressesAndTheLastPolicyTakesTheFileAlong(t *testing.T) {
	options, address := testOptions(t), netip.MustParseAddr("10.58.0.2")
	must(t, os.WriteFile(options.Files.Stored, []byte(firstFormat), 0o600))
	e := New(options)
	e.Halting()
	e.take(policyfeed.Update{Freed: []netip.Addr{address}, Own: map[netip.Addr]types.NamespacedName{}})
	must(t, e.store(e.snapshotToStore()))

	booted := New(options)
	state := booted.states[policyrules.Cluster]
	identity, _ := state.IdentityAt(address)
	got := fmt.Sprint(state.Revision, state.PoliciesIn("x")["db"].PolicyTypes, state.NamespaceLabels("x"), identity, booted.ListedAddresses())
	if want := "7 [Ingress] map[team:ops] {x map[app:web] [{http TCP 80}]} map[10.58.0.2:x/web]"; got != want {
		t.Errorf("after the boot the node has %s, want %s", got, want)
	}
	booted.take(policyfeed.Update{Reset: true})
	must(t, booted.store(booted.snapshotToStore()))
	if _, err := os.Stat(options.Files.Stored); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("without a policy, looking for the file gives %v", err)
	}
}
