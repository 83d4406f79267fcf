// Package postgres is a database as an application: Debian's PostgreSQL in a StatefulSet, a client, and a CronJob that dumps it.
package postgres

import (
	_ "embed"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/localimage"
	"berth/test/framework/host"
)

//go:embed application.yaml
var application string

// Application has the StatefulSet db and the suspended CronJob dump. Its pod writer adds rows without end, and
// lists each that the server has committed in the file "committed" of a folder of its node.
func Application(image, evidenceDir string) string {
	return strings.NewReplacer("IMAGE", image, "EVIDENCE", evidenceDir).Replace(application)
}

// entrypoint does what the official image's does.
const entrypoint = `set -e
if [ ! -d "$PGDATA" ]; then
	rm -rf "$PGDATA.new"
	initdb --auth=trust --no-locale -D "$PGDATA.new"
	echo 'host all all all trust' >>"$PGDATA.new/pg_hba.conf"
	mv "$PGDATA.new" "$PGDATA"
fi
chmod 700 "$PGDATA"
exec postgres -c listen_addresses='*' -c unix_socket_directories= -c shared_buffers=16MB -c jit=off
`

// Image is made of the packages that make has unpacked, on busybox.
func Image(h *host.Host) registryv1.Image {
	h.T.Helper()
	root := host.Program("postgresql")
	installs, _ := filepath.Glob(root + "/usr/lib/postgresql/*")
	busybox, err := exec.LookPath("busybox")
	if err != nil || len(installs) != 1 {
		h.T.Fatal("PostgreSQL or busybox is missing; run make test-programs")
	}
	files := map[string][]byte{
		"/bin/sh": []byte(h.Read(busybox)), "/entrypoint": []byte(entrypoint), "/usr/share/zoneinfo/": nil,
		"/etc/passwd": []byte("postgres:x:999:999::/:/bin/sh\n"),
	}
	add := func(path string) { files[strings.TrimPrefix(path, root)] = []byte(h.Read(path)) }
	for _, program := range []string{"postgres", "initdb", "psql", "pg_dump", "pg_isready"} {
		add(installs[0] + "/bin/" + program)
		h.Must(localimage.AddLibraries(files, installs[0]+"/bin/"+program))
	}
	add(installs[0] + "/lib/plpgsql.so")
	add(installs[0] + "/lib/dict_snowball.so")
	h.Must(filepath.WalkDir(root+"/usr/share/postgresql", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			add(path)
		}
		return err
	}))
	image, err := localimage.Build(registryv1.Config{
		Entrypoint: []string{"/bin/sh", "/entrypoint"}, User: "999:999", StopSignal: "SIGINT",
		Env: []string{"PATH=/bin:" + strings.TrimPrefix(installs[0], root) + "/bin", "PGDATA=/var/lib/postgresql/data/pgdata"},
	}, files)
	h.Must(err)
	return image
}

// ExpectRows fails the test unless the rows hold each committed one. Both are one number to a line.
func ExpectRows(h *host.Host, committed, rows string) {
	h.T.Helper()
	wanted := sets.New(strings.Fields(committed)...)
	if lost := wanted.Difference(sets.New(strings.Fields(rows)...)); len(lost) > 0 || len(wanted) == 0 {
		h.T.Fatalf("of %d committed rows, these are lost: %v", len(wanted), sets.List(lost))
	}
	h.T.Logf("all %d committed rows are there", len(wanted))
}
