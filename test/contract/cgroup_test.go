package contract

import (
	"testing"
	"time"

	"berth/runtime"
	"berth/test/framework/host"
)

func TestAResizeChangesThePodAndKillsNothing(t *testing.T) {
	kernelContract(t, func(h *host.Host, s *subject) {
		id := s.run(s.spec("app", "run"))
		h.Evidence.Await("app start")
		resize := func(mebibytes int64) error {
			limits, cgroup := runtime.Resources{CPUShares: 512, CPUQuota: 50 * time.Millisecond, MemoryBytes: mebibytes << 20}, podCgroup()
			cgroup.Resources = limits
			return s.Resize(s.ctx, runtime.ResizeRequest{Cgroup: cgroup, Containers: map[string]runtime.Resources{id: limits}})
		}
		h.Must(resize(64))
		h.Evidence.Ask("app", "allocate", "40")
		used, err := s.MemoryOfPods(s.ctx)
		h.Must(err)
		host.Equal(h, "whether the pods use 40 to 64 MiB", used >= 40<<20 && used <= 64<<20, true)
		host.Equal(h, "whether a limit below that fails", resize(16) != nil, true)
		h.Contains(h.Limits(h.Cgroup+"/burstable/pod"+string(podUID)), "quota=50000 memory=67108864")
		host.Equal(h, "the container's state", s.inspect().Containers[0].State, runtime.Running)
	})
}
