package app

import (
	"context"
	"log/slog"
	"os"
	"testing"
	"time"

	"berth/internal/agent/host/node"
	"berth/runtime"
	"berth/runtime/detect"
)

func TestEarlierName(t *testing.T) {
	pod := func(node string, started int64) runtime.PodLabels {
		return runtime.PodLabels{Owner: runtime.Owner{Node: node}, Started: time.Unix(started, 0)}
	}
	for name, test := range map[string]struct {
		pods []runtime.PodLabels
		want string
	}{
		"no pods":                     {nil, ""},
		"a pod with the present name": {[]runtime.PodLabels{pod("old", 2), pod("present", 1)}, ""},
		"the newest of several":       {[]runtime.PodLabels{pod("a", 1), pod("b", 3), pod("c", 2)}, "b"},
	} {
		if got := earlierName("present", test.pods); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

type sandboxCounter struct {
	runtime.Runtime
	created int
}

func (c *sandboxCounter) CreateSandbox(context.Context, runtime.SandboxSpec) (runtime.Sandbox, error) {
	c.created++
	return runtime.Sandbox{}, nil
}

func TestNoSandboxIsMadeUntilTheRuntimeAndTheNameAreStored(t *testing.T) {
	root := t.TempDir()
	backend := &sandboxCounter{}
	finder := detect.Finder{Owner: runtime.Owner{Node: "here", Root: root}, Log: slog.New(slog.DiscardHandler)}
	keeper := &identityKeeper{Runtime: backend, finder: finder, chosen: detect.Endpoint{Runtime: runtime.Docker, Socket: "/a.sock"}}
	obstacle := detect.ChoiceFile(root).Path
	if err := os.Mkdir(obstacle, 0o700); err != nil {
		t.Fatal(err)
	}
	if _, err := keeper.CreateSandbox(t.Context(), runtime.SandboxSpec{}); err == nil || backend.created > 0 {
		t.Fatalf("with a file that cannot be written: %d sandboxes, and the error %v", backend.created, err)
	}

	if err := os.Remove(obstacle); err != nil {
		t.Fatal(err)
	}
	if _, err := keeper.CreateSandbox(t.Context(), runtime.SandboxSpec{}); err != nil || backend.created != 1 {
		t.Fatalf("got %d sandboxes, and the error %v", backend.created, err)
	}
	if stored, _ := finder.Stored(); stored != keeper.chosen || node.KeptName(root) != "here" {
		t.Errorf("stored %v and the name %q", stored, node.KeptName(root))
	}
}
