package link

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"berth/controlplane/internal/cluster"
	"berth/controlplane/internal/reconcile"
)

func TestManyEventsOfOneReasonHideNoOther(t *testing.T) {
	heard := make(chan struct{})
	hear := sync.OnceFunc(func() { close(heard) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "ConfigChanged") {
			hear()
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"Event"}`)
	}))
	t.Cleanup(server.Close)
	link, err := New(t.Context(), &rest.Config{Host: server.URL, QPS: -1}, cluster.NewState())
	if err != nil {
		t.Fatal(err)
	}
	link, about := link.As("test"), &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "1"}}
	for range 100 {
		link.Record(reconcile.Note{About: about, Reason: "ScalingReplicaSet"})
	}
	link.Record(reconcile.Note{About: about, Reason: "ConfigChanged"})
	select {
	case <-heard:
	case <-time.After(time.Minute):
		t.Fatal("the Event was dropped")
	}
}
