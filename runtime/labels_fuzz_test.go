package runtime

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"berth/internal/statefile/statefiletest"
)

// capturedLabels are those of each container and sandbox in the fixtures.
func capturedLabels(t testing.TB) (all []map[string]string) {
	for _, text := range statefiletest.Captured(t, "machine.json") {
		var machine struct {
			Containers []struct{ Labels map[string]string }
		}
		if err := json.Unmarshal(text, &machine); err != nil {
			t.Fatal(err)
		}
		for _, container := range machine.Containers {
			all = append(all, container.Labels)
		}
	}
	return all
}

func TestEveryCapturedLabelIsReadAndWrittenTheSame(t *testing.T) {
	for _, captured := range capturedLabels(t) {
		decoded, isContainer := DecodeContainerLabels(captured)
		written := encode(t, decoded)
		for key, value := range captured {
			// The back ends' own labels are left to test/formats.
			if now, known := written[key]; strings.HasPrefix(key, "io.") && !strings.HasPrefix(key, "io.berth.run.") && (!known || now != value) {
				t.Errorf("%s (of a container: %t) was %q and is now %q", key, isContainer, value, written[key])
			}
		}
	}
}

func FuzzLabels(f *testing.F) {
	captured := capturedLabels(f)
	keys := slices.Sorted(maps.Keys(encode(f, sampleLabels())))
	for i, key := range keys {
		for _, value := range []string{captured[i%len(captured)][key], "", "65", "../x", `{"requests":{"cpu":"1e-999999999"}}`, `{"httpGet":{"port":"x"}}`} {
			f.Add(uint8(i), uint8(i), value)
		}
	}
	f.Fuzz(func(t *testing.T, container, key uint8, value string) {
		labels := maps.Clone(captured[int(container)%len(captured)])
		labels[keys[int(key)%len(keys)]] = value
		decoded, ours := DecodeContainerLabels(labels)
		if !ours {
			return
		}
		for _, name := range []string{string(decoded.Pod.UID), decoded.Name} {
			if !filepath.IsLocal(name) || strings.ContainsAny(name, "/.") {
				t.Errorf("%q would become part of a path", name)
			}
		}
		if stop := decoded.Stop; stop.Signal < 1 || stop.Signal > 64 || stop.GracePeriod < 0 || decoded.Attempt < 0 {
			t.Errorf("nothing could be stopped by %+v", decoded)
		}
		// The next run's labels are made from this one's.
		first := encode(t, decoded)
		if again, ours := DecodeContainerLabels(first); !ours || !maps.Equal(encode(t, again), first) {
			t.Errorf("%v is not read as it was written", first)
		}
	})
}
