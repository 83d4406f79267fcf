package jobs

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/cache"
)

func TestAPodIsReleasedForItsNamespacesDeletionOnlyOnceTheStoreConfirmsThat(t *testing.T) {
	w := newWorld(t, jobRules(), batchv1.JobSpec{})
	w.settle()
	planned := func() (writes string) {
		for _, stage := range NewReleaser(w.State).Plan(cache.KeyOf(w.active()[0]), w.now, nil).Stages {
			writes += fmt.Sprintf("%s %s; ", stage[0].Verb, w.KindOf(stage[0].Object).Resource().Kind)
		}
		return writes
	}
	if got := planned(); got != "" {
		t.Errorf("in an open namespace, it plans %q", got)
	}
	w.commit(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default", DeletionTimestamp: new(metav1.NewTime(w.now))}})
	if got := planned(); got != "confirm Namespace; ownership Pod; " {
		t.Errorf("in a namespace that is being deleted, it plans %q", got)
	}
}
