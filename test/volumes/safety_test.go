package volumes

import (
	"syscall"
	"testing"

	"berth/test/framework/host"
)

func TestAMissingFolderStopsItsPodAndIsNeverMadeAgain(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		c.claim("data", "")
		c.run(c.pod("db", "data", on(c.b)))
		c.write("db", "/data/row", "kept")

		c.b.Agent.Stop(syscall.SIGTERM)
		mistyped := c.b.StartAgent("--volumes-dir=/var/lib/mistyped", "--volume-stats-agg-period=200ms")
		c.b.AwaitStatus("/volumes", `"measuredAt"`, `"default/db"`)
		mistyped.Stop(syscall.SIGTERM)
		c.b.Agent = c.b.StartAgent("--volume-stats-agg-period=200ms", "--backoff-start=100ms")
		h.Evidence.Undisturbed("db")

		c.b.Run("mv", volumesDir, "/var/lib/away")
		h.Evidence.Await("db SIGTERM")
		c.awaitStatus("db", "is missing, and is never made again empty")
		c.Kubectl("delete", "pod", "db")
		// Not even a node that has lost all its own records takes the volume for a new one.
		c.b.Agent.Crash(func() { c.b.Run("rm", "-r", host.RootDir+"/sources") })
		c.submit(c.pod("next", "data", ""))
		c.awaitStatus("next", "is missing, and is never made again empty")
		c.AwaitKubectl("get events", "FailedMount")
		c.b.Run("mv", "-T", "/var/lib/away", volumesDir)
		h.Evidence.Await("next start")
		c.expect("next", "/data/row", "kept")

		// The claim of a volume that is lost for good can still be deleted.
		c.Kubectl("delete", "pod", "next")
		c.b.Agent.Crash(func() { c.b.Run("rm", "-r", volumesDir) })
		c.Kubectl("delete", "pvc", "data")
		c.AwaitKubectl("get pv", "No resources found")
	})
}

func TestDataOutlastsARebootOfflineAResetAndALostRootFolder(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		c.claim("data", "")
		c.run(c.pod("db", "data", on(c.a)))
		c.write("db", "/data/row", "kept")
		data := c.dataOf("data")
		c.a.RebootOffline(`"claims"`)
		h.Evidence.AwaitNth("db start", 2)
		c.expect("db", "/data/row", "kept")
		c.a.Reconnect()

		c.a.Agent.Stop(syscall.SIGTERM)
		h.Contains(c.a.Run(host.Program("berth-agent"), append([]string{"reset"}, c.a.AgentFlags()...)...), "The data in "+volumesDir+" stays")
		c.a.Run("rm", "-rf", host.RootDir)
		host.Equal(h, "the data", c.a.Run("cat", data+"/row"), "kept")
		awaitStates(c.a, "default/data Bound")

		c.Kubectl("delete", "node", "a")
		c.a.Join(c.ControlPlane)
		h.Evidence.AwaitNth("db start", 3)
		c.expect("db", "/data/row", "kept")
	})
}

func TestARestoredSnapshotCostsNoData(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		c.claim("earlier", "")
		c.run(c.pod("first", "earlier", on(c.a)))
		c.write("first", "/data/row", "from before")
		c.Kubectl("delete", "pod", "first")
		c.Command("snapshot", "save", h.Dir+"/snapshot")

		c.Kubectl("delete", "pvc", "earlier")
		c.claim("later", "")
		c.run(c.pod("second", "later", on(c.a)))
		c.write("second", "/data/row", "from after")
		awaitStates(c.a, "default/earlier Trash, default/later Bound")
		c.Restart(func() { c.Command("snapshot", "restore", h.Dir+"/snapshot") })
		h.Evidence.Await("second gone")
		c.run(c.pod("third", "earlier", ""))
		c.expect("third", "/data/row", "from before")

		h.Eventually(func() error { return host.Missing(volumes(c.a), "Orphaned") })
		c.a.AwaitGone("second")
		c.apply(volumes(c.a, "restore", "later"))
		host.Equal(h, "the node", c.run(c.pod("fourth", "later", "")), "a")
		c.expect("fourth", "/data/row", "from after")
	})
}

func TestTheTrashGivesDataBackUntilItsTimeIsUp(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		c.claim("data", "")
		c.run(c.pod("first", "data", on(c.a)))
		c.write("first", "/data/row", "precious")
		refused(c.a, "delete data", "is Bound", "--force")
		c.Kubectl("delete", "pod/first", "pvc/data")
		awaitStates(c.a, "default/data Trash")
		h.Contains(volumes(c.a), "goes for good in 23h")

		// As a StatefulSet would, something has made the claim again meanwhile.
		c.claim("data", "")
		c.run(c.pod("second", "data", on(c.a)))
		c.write("second", "/data/row", "new")
		refused(c.a, "restore data", "in use by pod default/second")
		c.Kubectl("delete", "pod", "second")
		host.Equal(h, "the manifest", volumes(c.a, "restore", "default/data"), "")
		c.run(c.pod("third", "data", ""))
		c.expect("third", "/data/row", "precious")
		host.Equal(h, "the trash", c.a.Shell(`cat "$1"/trash/*/data/row`, volumesDir), "new")

		// With Retain nothing goes, and the volume can have another claim.
		volume := c.volumeOf("data")
		c.Kubectl("patch", "pv", volume, "-p", `{"spec": {"persistentVolumeReclaimPolicy": "Retain"}}`)
		c.Kubectl("delete", "pod/third", "pvc/data")
		awaitStates(c.a, "default/data Released, default/data Trash")
		c.a.Agent.Stop(syscall.SIGTERM)
		c.a.StartAgent("--volume-trash-ttl=1s")
		awaitStates(c.a, "default/data Released")
		c.Kubectl("patch", "pv", volume, "-p", `{"spec": {"claimRef": null}}`)
		c.claim("heir", "volumeName: "+volume)
		c.run(c.pod("fourth", "heir", ""))
		c.expect("fourth", "/data/row", "precious")
		awaitStates(c.a, "default/heir Bound")
	})
}
