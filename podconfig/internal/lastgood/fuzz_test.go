package lastgood

import (
	"encoding/json"
	"log/slog"
	"os"
	"strings"
	"testing"

	"berth/internal/agent/desired"
	"berth/internal/agent/manifest"
	"berth/internal/statefile"
	"berth/internal/statefile/statefiletest"
	"berth/podconfig/internal/sourcetest"
)

// fixtureNode is the node's name in the fixtures.
const fixtureNode = "test-host"

func fuzzOptions(f *testing.F) Options {
	return Options{NodeName: fixtureNode, StateDir: f.TempDir(), Log: slog.New(slog.DiscardHandler)}
}

// A manifest that is accepted must give the same pods after a restart of the agent, which knows it only from its store.
func FuzzManifest(f *testing.F) {
	for _, path := range []string{"../../../examples/visits/db.yaml", "../../../examples/visits/dump.yaml", "../../../examples/two-tier/app.yaml"} {
		example, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(example)
	}
	for _, captured := range statefiletest.Captured(f, "files/etc/berth/manifests/kept.json") {
		f.Add(captured)
	}
	plain := sourcetest.PodText("web", "nginx:1")
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		plain + "    env: &all [{name: A, value: b}]\n    resources: {limits: {cpu: 0.5, memory: 1Gi}}\n  - {name: b, image: c, env: *all, <<: {tty: true}}\n",
		plain + "    ports: [{name: http, containerPort: 80}]\n    readinessProbe: {httpGet: {port: http}}\n  volumes: [{name: v, emptyDir: {}}]\n",
		"apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: Yg==}}\n---\n" + plain,
	} {
		f.Add([]byte(text))
	}
	options := fuzzOptions(f)
	f.Fuzz(func(t *testing.T, text []byte) {
		objects, err := manifest.Parse("fuzz.yaml", text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "fuzz.yaml: ") || len(err.Error()) > 16<<10 || len(objects.Pods) > 0 {
				t.Fatalf("got %d pods with the error %q", len(objects.Pods), err)
			}
			return
		}
		stored, err := json.Marshal(objects)
		sourcetest.Must(t, err)
		var restored manifest.Objects
		sourcetest.Must(t, json.Unmarshal(stored, &restored))
		s := &Store{source: desired.SourceFile, node: options.NodeName}
		var before, after entry
		if s.apply(&before, goodCopy{Objects: statefile.Part[manifest.Objects]{Value: objects}}) != nil {
			return
		}
		sourcetest.Must(t, s.apply(&after, goodCopy{Objects: statefile.Part[manifest.Objects]{Value: restored}}))
		for i, pod := range before.pods {
			if after.pods[i].UID != pod.UID {
				t.Errorf("pod %s would be replaced after a restart", pod.Name)
			}
		}
	})
}

func FuzzLastGoodPods(f *testing.F) {
	options := fuzzOptions(f)
	statefiletest.Fuzz(f, "/var/lib/berth/sources/[fh]*.json", storeFile(options.StateDir, desired.SourceFile), func(t testing.TB) {
		s := Open(options, desired.SourceFile, "manifests")
		s.Fail(os.ErrPermission)
		if s.Snapshot().NotSynced == nil {
			t.Error("a source that was never read would remove pods")
		}
	})
}
