package localstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/volume"
)

func newStore(t *testing.T) Store {
	return Store{Dir: filepath.Join(t.TempDir(), "volumes"), Pods: volume.Layout{Root: t.TempDir(), RunDir: t.TempDir()}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func boundTo(claim string) Record {
	return Record{Namespace: "default", Claim: claim, Size: 1 << 20, State: Bound}
}

// fill makes a volume whose one file has its name.
func fill(t *testing.T, s Store, name, claim string) (filled Entry) {
	t.Helper()
	must(t, s.Create(name, boundTo(claim)))
	must(t, s.Open(name, boundTo(claim), func(entry Entry) error {
		filled = entry
		return os.WriteFile(filepath.Join(entry.Data(), name), nil, 0o600)
	}))
	return filled
}

// Whatever is done in whatever order, only Discard costs a file, and nothing moves under a pod.
func TestNoFileIsLostOrDoubled(t *testing.T) {
	changes := 0
	for seed := range uint64(8) {
		s, random := newStore(t), rand.New(rand.NewPCG(seed, 0))
		kept, held := map[string]bool{}, map[string]string{}
		for step := range 30 {
			entries, err := s.Entries()
			must(t, err)
			claim := []string{"x", "y"}[random.IntN(2)]
			if len(entries) == 0 || random.IntN(5) == 0 {
				name := fmt.Sprint("pvc-", step)
				fill(t, s, name, claim)
				kept[name] = true
				continue
			}
			entry := entries[random.IntN(len(entries))]
			files, err := filepath.Glob(entry.Data() + "/*")
			must(t, err)
			switch random.IntN(8) {
			case 0:
				err = s.Trash(entry, ClaimDeleted)
			case 1:
				err = s.Update(entry.Name, func(record *Record) { record.State = Orphaned })
			case 2, 3:
				_, err = s.Restore(entry, types.NamespacedName{Namespace: "default", Name: claim})
			case 4:
				if entry.Trashed.Cause == ClaimDeleted && strings.HasPrefix(entry.Trashed.Volume, "pvc-") {
					err = s.Untrash(entry.Trashed.Volume, boundTo(claim))
				}
			case 5:
				if entry.InPlace() {
					must(t, s.Pods.Of("pod").SaveUse(volume.Use{Volume: "data", Path: entry.Data()}))
					held = map[string]string{entry.Data(): files[0]}
				}
			case 6:
				err = s.Discard(entry)
				for _, file := range files {
					kept[filepath.Base(file)] = err != nil
				}
			case 7:
				must(t, s.Sweep())
			}
			if err == nil {
				changes++
			}
			for _, file := range held {
				_, err := os.Stat(file)
				must(t, err)
			}
			maps.DeleteFunc(kept, func(_ string, wanted bool) bool { return !wanted })
			if got, want := filesIn(t, s), slices.Sorted(maps.Keys(kept)); !slices.Equal(got, want) {
				t.Fatalf("seed %d, step %d: the store has %v, and should have %v", seed, step, got, want)
			}
		}
	}
	if changes < 100 {
		t.Errorf("only %d steps were not refused", changes)
	}
}

func filesIn(t *testing.T, s Store) (names []string) {
	entries, err := s.Entries()
	must(t, err)
	for _, entry := range entries {
		files, err := os.ReadDir(entry.Data())
		must(t, err)
		for _, file := range files {
			names = append(names, file.Name())
		}
	}
	slices.Sort(names)
	return names
}

func TestOnlyADeletedClaimsDataComesBackByItself(t *testing.T) {
	for cause, want := range map[Cause]error{ClaimDeleted: nil, Removed: ErrMissing, Replaced: ErrMissing} {
		s := newStore(t)
		must(t, s.Trash(fill(t, s, "pvc-1", "x"), cause))
		if err := s.Open("pvc-1", boundTo("x"), func(Entry) error { return nil }); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", cause, err, want)
		}
	}
}

func TestADamagedRecordKeepsNoPodFromItsData(t *testing.T) {
	s := newStore(t)
	must(t, os.WriteFile(fill(t, s, "pvc-1", "x").recordFile().Path, []byte("{"), 0o600))
	must(t, s.Open("pvc-1", boundTo("x"), func(entry Entry) error {
		_, err := os.Stat(filepath.Join(entry.Data(), "pvc-1"))
		return err
	}))
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(data []byte) (int, error) { return w(data) }

func TestNothingGetsAVolumeDuringItsExport(t *testing.T) {
	s := newStore(t)
	entry := fill(t, s, "pvc-1", "x")
	tries := 0
	must(t, s.Export(t.Context(), entry, writerFunc(func(data []byte) (int, error) {
		tries++
		for _, err := range []error{s.Open("pvc-1", boundTo("x"), func(Entry) error { return nil }), s.Trash(entry, ClaimDeleted), s.Discard(entry)} {
			if !strings.Contains(fmt.Sprint(err), "is being exported") {
				t.Errorf("got %v", err)
			}
		}
		return len(data), nil
	})))
	if tries == 0 {
		t.Error("nothing was written")
	}
}

func TestNoPartOfAnArchiveIsTakenForTheWhole(t *testing.T) {
	from, to := newStore(t), newStore(t)
	claim := types.NamespacedName{Namespace: "default", Name: "y"}
	var archive bytes.Buffer
	must(t, from.Export(t.Context(), fill(t, from, "pvc-1", "x"), &archive))
	end := len(bytes.TrimRight(archive.Bytes(), "\x00"))
	for length := 0; length < end+tarBlock; length += tarBlock / 2 {
		if _, err := to.Import(t.Context(), io.LimitReader(bytes.NewReader(archive.Bytes()), int64(length)), claim); err == nil {
			t.Errorf("the first %d bytes were imported", length)
		}
	}
	imported, err := to.Import(t.Context(), &archive, claim)
	must(t, err)
	if got := fmt.Sprint(imported.ClaimName(), imported.Size, filesIn(t, to)); got != "default/y 1048576 [pvc-1]" {
		t.Errorf("got %s", got)
	}
}
