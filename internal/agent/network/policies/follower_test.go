package policies

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/desired"
	"berth/internal/api/policyfeed"
)

// following returns an Enforcer whose pods are from a control plane with these routes.
func following(t *testing.T, feed, revision http.HandlerFunc) *Enforcer {
	routes := http.NewServeMux()
	routes.Handle(policyfeed.Path, feed)
	routes.Handle(policyfeed.RevisionPath+"x", revision)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	content := fmt.Sprintf(`{clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}], current-context: c}`, server.URL)
	must(t, os.WriteFile(kubeconfig, []byte(content), 0o600))

	options := testOptions(t)
	options.Client = apiclient.New(kubeconfig)
	e := New(options)
	e.SetPlace(Place{Follows: true})
	e.Update(desired.State{})
	var running sync.WaitGroup
	running.Go(func() { e.FollowCluster(t.Context()) })
	t.Cleanup(running.Wait)
	return e
}

// feedOf begins at the revision 3, and then has the later updates.
func feedOf(later <-chan policyfeed.Update) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for update := (policyfeed.Update{Reset: true, Revision: 3}); json.NewEncoder(w).Encode(update) == nil; {
			_ = http.NewResponseController(w).Flush()
			select {
			case update = <-later:
			case <-r.Context().Done():
				return
			}
		}
	}
}

func TestAPodWaitsUntilThePolicyFromBeforeItIsStored(t *testing.T) {
	later := make(chan policyfeed.Update, 1)
	e := following(t, feedOf(later), func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, 5) })
	ctx, giveUp := context.WithTimeout(t.Context(), askTimeout/10)
	defer giveUp()
	if e.catchUp(ctx, "x") == nil {
		t.Error("the pod may start without its policy")
	}

	update := isolateDB()
	update.Revision = 5
	later <- update
	must(t, e.catchUp(t.Context(), "x"))
	if stored, _, err := e.Files.stored().Load(); len(stored.Policies) != 1 {
		t.Errorf("the node has stored %+v (%v)", stored, err)
	}
}

func TestAPodGoesByTheStoredPoliciesIfTheControlPlaneCannotTell(t *testing.T) {
	answer := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	for name, e := range map[string]*Enforcer{
		"it is of an earlier release":     following(t, answer(http.StatusForbidden), answer(http.StatusForbidden)),
		"its store is away":               following(t, feedOf(nil), answer(http.StatusServiceUnavailable)),
		"its load balancer has no server": following(t, answer(http.StatusBadGateway), answer(http.StatusBadGateway)),
	} {
		if err := e.catchUp(t.Context(), "x"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
