package pressure

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/internal/podspec"
)

// Consumer is a running pod and how much it uses of what is short.
type Consumer struct {
	Pod   *v1.Pod
	Usage int64
}

// Victim picks as Kubernetes does: pods above their request first, then the lowest priority,
// then the most above the request. Critical pods are never picked, so there may be none.
func Victim(signal Signal, consumers []Consumer) (victim Consumer, found bool) {
	excess := func(c Consumer) int64 {
		requests := podspec.Requests(&c.Pod.Spec)
		switch signal {
		case Memory:
			return c.Usage - requests.Memory().Value()
		case NodeBytes, ImageBytes:
			return c.Usage - requests.StorageEphemeral().Value()
		}
		// Inodes cannot be requested, so priority decides.
		return c.Usage + 1
	}
	consumers = slices.DeleteFunc(slices.Clone(consumers), func(c Consumer) bool { return podspec.Priority(&c.Pod.Spec) >= podspec.CriticalPriority })
	if len(consumers) == 0 {
		return Consumer{}, false
	}
	return slices.MinFunc(consumers, func(a, b Consumer) int {
		return cmp.Or(
			cmp.Compare(min(max(excess(b), 0), 1), min(max(excess(a), 0), 1)),
			cmp.Compare(podspec.Priority(&a.Pod.Spec), podspec.Priority(&b.Pod.Spec)),
			cmp.Compare(excess(b), excess(a)),
			cmp.Compare(a.Pod.UID, b.Pod.UID),
		)
	}), true
}
