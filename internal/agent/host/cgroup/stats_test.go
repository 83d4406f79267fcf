package cgroup

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"
)

func TestBothVersionsGiveTheSameStats(t *testing.T) {
	want := Stats{
		CPU: CPUStats{
			Total: 3 * time.Second, User: 2 * time.Second, System: time.Second,
			Periods: 40, ThrottledPeriods: 4, Throttled: 5 * time.Millisecond, Quota: 20 * time.Millisecond, Period: 100 * time.Millisecond,
		},
		Memory:    MemoryStats{Usage: 900, WorkingSet: 800, RSS: 600, Cache: 300, Mapped: 50, Swap: 7, PageFaults: 11, MajorFaults: 1, OOMKills: 2},
		Processes: 2,
		Threads:   9,
		Disks:     map[string]DiskStats{"8:0": {Reads: 3, Writes: 4, ReadBytes: 1024, WrittenBytes: 2048}},
	}
	for _, test := range []struct {
		unified    bool
		membership string
		files      map[string]string
	}{
		{true, "0::/a/id/init.scope\n", map[string]string{
			"a/id/cpu.stat":            "usage_usec 3000000\nuser_usec 2000000\nsystem_usec 1000000\nnr_periods 40\nnr_throttled 4\nthrottled_usec 5000\n",
			"a/id/cpu.max":             "20000 100000\n",
			"a/id/memory.current":      "900\n",
			"a/id/memory.max":          "max\n",
			"a/id/memory.swap.current": "7\n",
			"a/id/memory.stat":         "anon 600\nfile 300\nfile_mapped 50\ninactive_file 100\npgfault 11\npgmajfault 1\n",
			"a/id/memory.events":       "oom 5\noom_kill 2\n",
			"a/id/cgroup.procs":        "10\n11\n",
			"a/id/pids.current":        "9\n",
			"a/id/io.stat":             "8:0 rbytes=1024 wbytes=2048 rios=3 wios=4 dbytes=0 dios=0\n",
		}},
		{false, "4:cpu,cpuacct:/a/id\n3:memory:/b/id\n2:pids:/a/id\n1:blkio:/a/id\n0::/\n", map[string]string{
			"cpuacct/a/id/cpuacct.usage":        "3000000000\n",
			"cpuacct/a/id/cpuacct.stat":         "user 200\nsystem 100\n",
			"cpuacct/a/id/cgroup.procs":         "10\n11\n",
			"cpu/a/id/cpu.stat":                 "nr_periods 40\nnr_throttled 4\nthrottled_time 5000000\n",
			"cpu/a/id/cpu.cfs_quota_us":         "20000\n",
			"cpu/a/id/cpu.cfs_period_us":        "100000\n",
			"memory/b/id/memory.usage_in_bytes": "900\n",
			"memory/b/id/memory.limit_in_bytes": "9223372036854771712\n",
			"memory/b/id/memory.stat":           "rss 1\ntotal_rss 600\ntotal_cache 300\ntotal_mapped_file 50\ntotal_swap 7\ntotal_inactive_file 100\ntotal_pgfault 11\ntotal_pgmajfault 1\n",
			"memory/b/id/memory.oom_control":    "under_oom 0\noom_kill 2\n",
			"pids/a/id/pids.current":            "9\n",

			"blkio/a/id/blkio.throttle.io_serviced_recursive":      "8:0 Read 3\n8:0 Write 4\n8:0 Total 7\nTotal 7\n",
			"blkio/a/id/blkio.throttle.io_service_bytes_recursive": "8:0 Read 1024\n8:0 Write 2048\nTotal 3072\n",
		}},
	} {
		mount := t.TempDir()
		group := parseMembership(mount, test.unified, test.membership, "id")
		if _, err := group.Stats(); err == nil {
			t.Errorf("%q: a cgroup that is gone has stats", test.membership)
		}
		for name, content := range test.files {
			path := filepath.Join(mount, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := group.Stats(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v (%v), want %+v", test.membership, got, err, want)
		}
	}
}

func TestAContainerIsMeasuredWholeWhereverItsProcessHasMoved(t *testing.T) {
	for _, want := range []string{"/berth/1-2.a", "/berth/pod1-2/12.a", "/system.slice/docker-1-2.a.scope"} {
		if got := parseMembership(root, true, "0::"+want+"/init.scope", "1-2.a").Path(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOnlyAPodsOwnCgroupIsTakenForIt(t *testing.T) {
	for path, want := range map[string]string{
		"/berth/burstable/pod1-2/id":                           "/berth/burstable/pod1-2",
		"/berth.slice/berth-pod1_2.slice/docker-id.scope/init": "/berth.slice/berth-pod1_2.slice",
		"/berth/id":        "",
		"/berth/pod3-4/id": "",
	} {
		if pod, found := parseMembership(root, true, "0::"+path, "id").Pod("1-2"); pod.Path() != want || found != (want != "") {
			t.Errorf("%s: got %q, want %q", path, pod.Path(), want)
		}
	}
}
