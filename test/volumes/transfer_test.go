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

		// tar itself would take the second for whole.
		h.Shell(`head -c -20 "$1" >"$1.cut"; gunzip <"$1" | head -c 2560 >"$1.short"; echo text >"$1.text"`, archive)
		refused(c.b, "import data "+archive+".cut", "unexpected EOF")
		refused(c.b, "import data "+archive+".short", "cut short")
		refused(c.b, "import data "+archive+".text", "no tar archive")
		refused(c.b, "import ../data "+archive, "cannot be a claim")
		host.Equal(h, "what the failures have left", c.b.Run("find", volumesDir, "-mindepth", "2"), "")

		manifest := volumes(c.b, "import", "default/data", archive)
		h.Contains(manifest, "app: data", "storage: 10Mi")
		c.KubectlWith(manifest, "replace", "--force", "-f", "-")
		host.Equal(h, "the node", c.run(c.pod("after", "data", "")), "b")
		host.Equal(h, "the files", c.b.Shell(inventory, c.dataOf("data")), original)
		awaitStates(c.a, "default/data Trash")
		volumes(c.a, "delete", "data")
		host.Equal(h, "what a holds", c.a.Run("find", volumesDir, "-mindepth", "2"), "")
	})
}
