package volumes

import (
	"testing"

	"berth/test/framework/host"
)

// oddFiles are what a copy tends to lose.
const oddFiles = `cd "$1"
	mkdir -p 'deep/er folder' empty
	echo secret >'deep/er folder/a
b'
	echo tool >tool
	ln tool deep/same
	ln -s /etc/passwd outside
	mkfifo pipe
	truncate -s 1G sparse
	echo end >>sparse
	chown -h 999:998 . tool outside
	chown 100000:5 deep
	chmod 4751 tool
	chmod 2770 .
	chmod 1703 empty
	touch -d '2001-02-03 04:05:06.789' tool`

const inventory = `cd "$1"; find . -printf '%p %y %m %U:%G %n %l %T@\n' | sort; cat tool deep/*/*; tail -c 4 sparse; stat -c %s sparse; [ "$(du -sk . | cut -f 1)" -lt 200 ]`

func TestAVolumeMovesToAnotherNodeWithAllItsFilesAsTheyWere(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		archive := h.Dir + "/data.tar.gz"
		c.claim("data", "")
		c.run(c.pod("before", "data", on(c.a)))
		c.a.Shell(oddFiles, c.dataOf("data"))
		original := c.a.Shell(inventory, c.dataOf("data"))
		refused(c.a, "export data "+archive, "in use by pod default/before")
		c.Kubectl("delete", "pod", "before")
		volumes(c.a, "export", "data", archive)
		h.Contains(c.a.Run("cat", "/run/said"), "exported 0.0Mi in")
		refused(c.a, "export data "+archive, "must be a new file")
		refused(c.a, "export absent -", "no volume or claim")
		refused(c.a, "export data "+archive+".zst", "compress in a pipe")

		// tar itself would take the second for whole.
		h.Shell(`head -c -20 "$1" >"$1.cut"; gunzip <"$1" | head -c 2560 >"$1.short"; echo text >"$1.text"`, archive)
		refused(c.b, "import data "+archive+".cut", "unexpected EOF", "nothing has changed")
		refused(c.b, "import data /dev/null", "the archive is empty")
		refused(c.b, "import data "+h.Dir, "is a directory")
		refused(c.b, "import data "+archive+".short", "cut short")
		refused(c.b, "import data "+archive+".text", "no tar archive")
		refused(c.b, "import ../data "+archive, "cannot be a claim")
		host.Equal(h, "what the failures have left", c.b.Run("find", volumesDir, "-mindepth", "2"), "")

		manifest := volumes(c.b, "import", "default/data", archive)
		h.Contains(manifest, "app: data", "storage: 10Mi")
		c.KubectlWith(manifest, "replace", "--force", "-f", "-")
		awaitStates(c.b, "default/data Bound")
		host.Equal(h, "the node", c.run(c.pod("after", "data", "")), "b")
		host.Equal(h, "the files", c.b.Shell(inventory, c.dataOf("data")), original)
		awaitStates(c.a, "default/data Trash")
		refused(c.a, "export data -", "It has:", "(Trash)")
		volumes(c.a, "delete", "data")
		host.Equal(h, "what a holds", c.a.Run("find", volumesDir, "-mindepth", "2"), "")
	})
}

func TestABackupRefillsTheClaimOfALostFolder(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		archive := h.Dir + "/data.tar"
		c.claim("data", "")
		c.run(c.pod("before", "data", on(c.a)))
		c.write("before", "/data/row", "backed up")
		c.Kubectl("delete", "pod", "before")
		volumes(c.a, "export", "data", archive)

		c.a.Run("rm", "-r", volumesDir)
		h.Contains(volumes(c.a), "default/data", "its folder is missing")
		// To replace the claim would send the data to the trash.
		host.Equal(h, "the claim to create", volumes(c.a, "import", "data", archive), "")
		refused(c.a, "export data -", "is missing")
		c.run(c.pod("after", "data", ""))
		c.expect("after", "/data/row", "backed up")
	})
}

func TestAClaimHasItsDataBeforeAnyPodComes(t *testing.T) {
	onCluster(t, func(c *cluster) {
		archive := c.h.Dir + "/data.tar"
		c.h.Shell(`tar -cf "$1" -C /etc passwd`, archive)
		c.apply(volumes(c.a, "import", "fresh", archive))
		c.AwaitKubectl("get pv -o yaml", "io.berth.folder: created")
		awaitStates(c.a, "default/fresh Bound")
		c.Kubectl("delete", "pvc", "fresh")
		awaitStates(c.a, "default/fresh Trash")
	})
}
