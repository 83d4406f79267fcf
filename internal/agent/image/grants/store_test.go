package grants

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"berth/internal/agent/image/credentials"
)

// node is a store with one repository, and the one image that it may have.
type node struct {
	*Store
	t       *testing.T
	image   Image
	owner   Credential
	present bool
}

func newNode(t *testing.T) *node {
	n := &node{
		t:     t,
		image: Image{Digest: "sha256:private", Repository: repository},
		owner: Credential{Secret{"api", "team", "pull"}, credentials.Login{Username: "robot", Password: "hunter2"}},
	}
	n.open(filepath.Join(t.TempDir(), "grants.json"))
	return n
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) open(path string) {
	store, err := Open(path, n.list)
	n.must(err)
	n.Store = store
}

func (n *node) restart() { n.open(n.file.Path) }

func (n *node) list(context.Context) ([]StoredImage, error) {
	if !n.present {
		return nil, nil
	}
	return []StoredImage{{Digest: n.image.Digest, Names: []string{repository + ":1"}}}, nil
}

func (n *node) begin() *Intent {
	intent, err := n.Begin(n.t.Context(), repository)
	n.must(err)
	return intent
}

func (n *node) finish(intent *Intent) {
	n.present = true
	n.must(n.Finish(intent, n.image.Digest, n.owner.Login))
	n.must(n.GrantToSecret(n.image, n.owner.Secret))
}

func (n *node) syncAfter(wait time.Duration) {
	time.Sleep(wait)
	n.must(n.Sync(n.t.Context()))
}

func TestWhatAPullLeavesOnRecord(t *testing.T) {
	type access struct{ owner, stranger bool }
	toAll, toOwner, toNobody := access{true, true}, access{owner: true}, access{}
	for name, test := range map[string]struct {
		steps func(*node)
		want  access
	}{
		"a pull": {func(n *node) { n.finish(n.begin()) }, toOwner},
		"a pull of a preloaded image": {func(n *node) {
			n.present = true
			n.finish(n.begin())
		}, toAll},
		"a second pull": {func(n *node) {
			n.finish(n.begin())
			n.finish(n.begin())
		}, toOwner},
		"a second pull that begins before the first is on record": {func(n *node) {
			first := n.begin()
			n.present = true
			second := n.begin()
			n.must(n.Fail(first))
			n.finish(second)
		}, toOwner},
		"an anonymous pull afterwards": {func(n *node) {
			n.finish(n.begin())
			n.must(n.GrantToAll(n.image))
		}, toAll},
		"an anonymous pull meanwhile": {func(n *node) {
			intent := n.begin()
			n.must(n.GrantToAll(n.image))
			n.finish(intent)
		}, toAll},
		"a failed pull, and then a preload": {func(n *node) {
			n.must(n.Fail(n.begin()))
			n.present = true
		}, toAll},
		"a kill before the record": {func(n *node) {
			n.begin()
			n.present = true
		}, toNobody},
		"a kill after which the runtime completes the pull": {func(n *node) {
			n.begin()
			n.restart()
			n.syncAfter(time.Second)
			n.present = true
			n.syncAfter(settleTime)
		}, toNobody},
		"a kill before the record, and a new pull": {func(n *node) {
			n.begin()
			n.present = true
			n.restart()
			n.finish(n.begin())
		}, toOwner},
		"a cancelled pull, and much later a preload": {func(n *node) {
			n.Interrupt(n.begin())
			n.syncAfter(settleTime)
			n.present = true
		}, toAll},
		"a slow pull": {func(n *node) {
			n.begin()
			n.syncAfter(time.Hour)
			n.present = true
		}, toNobody},
		"a removal, and then a preload": {func(n *node) {
			n.finish(n.begin())
			n.present = false
			n.syncAfter(0)
			n.present = true
		}, toAll},
		"a pull that ends during a listing": {func(n *node) {
			intent := n.begin()
			n.listImages = func(context.Context) ([]StoredImage, error) {
				n.finish(intent)
				return nil, nil
			}
			n.syncAfter(0)
		}, toOwner},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := newNode(t)
				test.steps(n)
				for _, when := range []string{"at once", "after a restart"} {
					got := access{owner: n.Allows(n.image, []Credential{n.owner}), stranger: n.Allows(n.image, nil)}
					if got != test.want {
						t.Errorf("%s: got %+v, want %+v", when, got, test.want)
					}
					n.restart()
				}
			})
		})
	}
}

func TestNoPullBeginsWithoutItsIntentOnDisk(t *testing.T) {
	n := newNode(t)
	n.must(os.MkdirAll(filepath.Join(n.file.Path, "in-the-way"), 0o700))
	if _, err := n.Begin(t.Context(), repository); err == nil || !n.Empty() {
		t.Errorf("got the error %v, and an empty store: %t", err, n.Empty())
	}
}

func TestTheFileHoldsNoLoginAndDoesNotGrowForEver(t *testing.T) {
	n := newNode(t)
	for i := range maxGrants + 1 {
		n.owner.Login.Password = fmt.Sprint("hunter2-", i)
		n.finish(n.begin())
	}
	content, err := os.ReadFile(n.file.Path)
	n.must(err)
	if strings.Contains(string(content), "hunter2") || strings.Contains(string(content), "robot") {
		t.Errorf("the file has a login: %s", content)
	}
	for password, want := range map[string]bool{"hunter2-0": false, "hunter2-1": true, n.owner.Login.Password: true} {
		if got := n.Allows(n.image, []Credential{{Login: credentials.Login{Username: "robot", Password: password}}}); got != want {
			t.Errorf("%s: allowed is %t, want %t", password, got, want)
		}
	}
}
