package filesource

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"berth/podconfig/internal/lastgood"
	"berth/podconfig/internal/snapshot"
	"berth/podconfig/internal/sourcetest"
)

// checkout plays listings to a directory on a clock of its own, and notes what is published.
type checkout struct {
	directory *Source
	changes   *burst
	elapsed   time.Duration
	wait      time.Duration
	files     []lastgood.Reading
	lastEvent time.Time
	// seen has the images of each publication that differs from the one before.
	seen []string
}

func newCheckout(t *testing.T, files ...lastgood.Reading) *checkout {
	options := lastgood.Options{NodeName: "node", StateDir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}
	c := &checkout{directory: New("manifests", time.Hour, options, nil), changes: newBurst()}
	c.write(files...)
	c.pass(time.Minute)
	return c
}

func (c *checkout) look() {
	c.wait = c.directory.take(c.changes, listing{readings: c.files, lastEvent: c.lastEvent, at: sourcetest.Clock(c.elapsed)}, func(v snapshot.Source) {
		if text := images(v); len(c.seen) == 0 || c.seen[len(c.seen)-1] != text {
			c.seen = append(c.seen, text)
		}
	})
}

func (c *checkout) write(files ...lastgood.Reading) {
	c.files, c.lastEvent = files, sourcetest.Clock(c.elapsed)
	c.look()
}

// pass looks again just when the directory has asked to.
func (c *checkout) pass(span time.Duration) {
	for ; c.wait <= span; c.look() {
		c.elapsed, span = c.elapsed+c.wait, span-c.wait
	}
	c.elapsed, c.wait = c.elapsed+span, c.wait-span
}

func (c *checkout) expect(t *testing.T, want string) {
	t.Helper()
	if got := strings.Join(c.seen, " | "); got != want {
		t.Errorf("published %q, want %q", got, want)
	}
}

// images sums up a snapshot by the image of each pod. A pod that is in two files counts once.
func images(source snapshot.Source) string {
	var all []string
	for _, file := range source.Files {
		for _, pod := range file.Pods {
			if image := pod.Spec.Containers[0].Image; !slices.Contains(all, image) {
				all = append(all, image)
			}
		}
	}
	return strings.Join(all, " ")
}

func pods(name string, names ...string) lastgood.Reading {
	var documents []string
	for _, pod := range names {
		documents = append(documents, sourcetest.PodText(pod, pod))
	}
	return lastgood.Reading{Name: name, Path: name, Data: []byte(strings.Join(documents, "---\n"))}
}

func TestAPodThatMovesInABurstIsNeverAbsent(t *testing.T) {
	random := rand.New(rand.NewPCG(13, 3))
	for round := range 50 {
		c := newCheckout(t, pods("a.yaml", "stays", "moves"))
		var files []lastgood.Reading
		if random.IntN(2) == 0 {
			files = append(files, pods("a.yaml", "stays"))
		}
		// Other files, which need not be manifests, keep the checkout busy for longer than a removal takes to settle.
		for range 1 + random.IntN(20) {
			c.write(files...)
			c.pass(time.Duration(random.Int64N(int64(lastgood.RemovalSettle))))
		}
		c.write(pods("a.yaml", "stays"), pods("z.yaml", "moves"))
		c.pass(time.Minute)
		c.expect(t, "stays moves")
		if t.Failed() {
			t.Fatalf("in round %d", round)
		}
	}
}

func TestAnAdditionIsPublishedAtOnceAndARemovalWhenTheFolderRests(t *testing.T) {
	c := newCheckout(t, pods("a.yaml", "a", "b"))
	c.write(pods("a.yaml", "a", "b"), pods("c.yaml", "c"))
	c.expect(t, "a b | a b c")
	c.write(pods("a.yaml", "a"))
	c.pass(lastgood.RemovalSettle / 2)
	c.write(pods("a.yaml", "a"), pods("d.yaml", "d"))
	c.pass(lastgood.RemovalSettle - time.Millisecond)
	c.expect(t, "a b | a b c")
	c.pass(time.Millisecond)
	c.expect(t, "a b | a b c | a d")
}

func TestAFolderThatNeverRestsHoldsAChangeOnlySoLong(t *testing.T) {
	c := newCheckout(t, pods("a.yaml", "a", "b"), pods("c.yaml", "c"))
	for began := c.elapsed; c.elapsed-began <= lastgood.MaxBurst; c.pass(lastgood.RemovalSettle / 2) {
		c.expect(t, "a b c")
		c.write(pods("a.yaml", "a"))
	}
	c.expect(t, "a b c | a")
}

func TestABurstIsSeenWithoutEvents(t *testing.T) {
	c := newCheckout(t, pods("a.yaml", "stays", "moves"))
	for i := range 5 {
		c.files = []lastgood.Reading{pods("a.yaml", "stays"), {Name: fmt.Sprint("README", i), Ignored: true, IgnoreReason: "no manifest"}}
		c.look()
		c.pass(lastgood.RemovalSettle / 2)
	}
	c.files = []lastgood.Reading{pods("a.yaml", "stays"), pods("z.yaml", "moves")}
	c.pass(time.Minute)
	c.expect(t, "stays moves")
}
