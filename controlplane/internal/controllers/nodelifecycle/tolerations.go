package nodelifecycle

import (
	"slices"
	"time"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	// maxUnconfirmedStop caps the grace period of a pod whose node is silent.
	maxUnconfirmedStop = 5 * time.Minute
	// century keeps a huge tolerationSeconds from overflowing.
	century = 100 * 365 * 24 * time.Hour
)

// tolerationTime is how long a pod may stay under a NoExecute taint. The first toleration that matches decides.
func (p Policy) tolerationTime(taint v1.Taint, pod *v1.Pod) (stay time.Duration, limited bool) {
	_, mirror := pod.Annotations[v1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOfNoCopy(pod)
	// Neither kind could run anywhere else.
	if mirror || managed(taint) && owner != nil && owner.Kind == "DaemonSet" {
		return 0, false
	}
	i := slices.IndexFunc(pod.Spec.Tolerations, func(t v1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, false) })
	switch {
	case i >= 0:
		limit := pod.Spec.Tolerations[i].TolerationSeconds
		return seconds(limit, century), limit != nil
	case managed(taint):
		return p.EvictionTimeout, true
	}
	return 0, true
}

func seconds(count *int64, most time.Duration) time.Duration {
	return time.Duration(min(max(ptr.Deref(count, 0), 0), int64(most/time.Second))) * time.Second
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
