package detect

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"berth/runtime"
)

func TestCandidates(t *testing.T) {
	usual := usualEndpoints()
	last := Endpoint{runtime.Docker, "/last.sock"}
	for name, test := range map[string]struct {
		wanted Endpoint
		stored bool
		want   []Endpoint
	}{
		"a new node":               {Endpoint{Runtime: Auto}, false, usual},
		"the last choice stays":    {Endpoint{Runtime: Auto}, true, []Endpoint{last}},
		"a runtime overrules it":   {Endpoint{Runtime: runtime.Containerd}, true, usual[:1]},
		"a socket may be either":   {Endpoint{Auto, "/a.sock"}, true, []Endpoint{{runtime.Containerd, "/a.sock"}, {runtime.Docker, "/a.sock"}}},
		"a runtime and its socket": {Endpoint{runtime.Docker, "/a.sock"}, false, []Endpoint{{runtime.Docker, "/a.sock"}}},
	} {
		finder := Finder{Wanted: test.wanted, Owner: runtime.Owner{Root: t.TempDir()}}
		if test.stored {
			if err := ChoiceFile(finder.Owner.Root).Save(last); err != nil {
				t.Fatal(err)
			}
		}
		if got := finder.Candidates(); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestAMissingRuntimeIsUnavailable(t *testing.T) {
	root := t.TempDir()
	finder := Finder{Wanted: Endpoint{Auto, filepath.Join(root, "none.sock")}, Owner: runtime.Owner{Root: root}}
	_, err := (&Lazy{Finder: finder}).Watch(t.Context(), nil)
	if !errors.Is(err, runtime.ErrUnavailable) || !strings.Contains(err.Error(), "docker at "+finder.Wanted.Socket+": no such file") {
		t.Errorf("got %v", err)
	}
	if finder.MayHavePods() {
		t.Error("a machine with no socket and no pod's folder may have pods")
	}
}
