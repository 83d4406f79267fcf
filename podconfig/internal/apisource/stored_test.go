package apisource

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/podconfig/internal/sourcetest"
)

func TestAChangeOfAPodDoesNotRewriteItsConfigMaps(t *testing.T) {
	stateDir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	restart := func() *Source { return New(Options{Cache: true}, "node", stateDir, log, nil) }
	source, large := restart(), strings.Repeat("x", 100_000)
	ref := podspec.Ref{Kind: podspec.KindConfigMap, Namespace: "default", Name: "large"}
	save := func(note, data string) (parts []string) {
		source.objects[ref] = &dependency[*desired.Object]{known: true, value: desired.NewObject(ref, map[string][]byte{"key": []byte(data)}, nil)}
		pod := desired.NewPod(&v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "uid", Annotations: map[string]string{"note": note}}})
		sourcetest.Must(t, source.cache.write(source.cacheContents([]desired.Pod{pod})))
		restored := restart()
		if restored.pods["uid"].pod.Annotations["note"] != note || string(restored.objects[ref].value.Data["key"]) != data {
			t.Fatal("a restart does not find what was saved")
		}
		index, err := os.Stat(cacheFile(stateDir).Path)
		sourcetest.Must(t, err)
		if index.Size() > 1000 {
			t.Errorf("each save writes %d bytes", index.Size())
		}
		parts, err = filepath.Glob(stateDir + "/api.parts/*")
		sourcetest.Must(t, err)
		return parts
	}
	first := save("one", large)
	if second := save("two", large); len(first) != 1 || !slices.Equal(first, second) {
		t.Errorf("the parts were %v, and then %v", first, second)
	}
	if both := save(large, large+"y"); len(both) != 2 || slices.Contains(both, first[0]) {
		t.Errorf("a large pod and a new version left the parts %v", both)
	}
	sourcetest.Must(t, RemoveCache(stateDir))
	if left, _ := os.ReadDir(stateDir); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}
