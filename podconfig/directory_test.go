package podconfig

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"berth/internal/agent/desired"
	"berth/internal/agent/manifest"
	"berth/podconfig/internal/sourcetest"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	sourcetest.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	sourcetest.Must(t, os.WriteFile(path, []byte(text), 0o600))
}

func swapLink(t *testing.T, target, link string) {
	t.Helper()
	sourcetest.Must(t, os.Symlink(target, link+".tmp"))
	sourcetest.Must(t, os.Rename(link+".tmp", link))
}

func watch(t *testing.T, path string) *running {
	t.Helper()
	options := testOptions(t)
	options.ManifestPath = path
	return start(t, options)
}

func TestEveryEntryIsReadIgnoredOrExplained(t *testing.T) {
	dir, want := t.TempDir(), map[string]desired.Health{}
	for _, name := range []string{"a.yaml", "b.YML", "c.Json"} {
		write(t, dir+"/"+name, sourcetest.PodText(name[:1], name[:1]))
		want[name] = desired.OK
	}
	for _, name := range []string{".hidden.yaml", "a.yaml.bak", "a.yaml~", "a.yaml.swp", "a.yaml.dpkg-old", "README", "folder.yaml/a.yaml"} {
		write(t, dir+"/"+name, sourcetest.PodText("ignored", "ignored"))
		want[strings.Split(name, "/")[0]] = desired.Ignored
	}
	sourcetest.Must(t, os.Symlink("nowhere", dir+"/dangling.yaml"))
	sourcetest.Must(t, os.Symlink("loop.yaml", dir+"/loop.yaml"))
	sourcetest.Must(t, unix.Mkfifo(dir+"/fifo.yaml", 0o600))
	write(t, dir+"/huge.yaml", sourcetest.PodText("huge", "huge")+strings.Repeat("#", manifest.MaxBytes))
	for _, name := range []string{"dangling.yaml", "loop.yaml", "fifo.yaml", "huge.yaml"} {
		want[name] = desired.Failing
	}
	sources := watch(t, dir)
	sources.await("a b c", "dangling.yaml")
	for _, got := range sources.Reports()[0].Files {
		if got.State != want[got.Name] || (got.Reason != "") != (got.State == desired.Ignored) ||
			strings.HasPrefix(got.Error, dir+"/"+got.Name+": ") != (got.State == desired.Failing) {
			t.Errorf("report = %+v, want state %s", got, want[got.Name])
		}
		delete(want, got.Name)
	}
	if len(want) > 0 {
		t.Errorf("not listed: %v", want)
	}
}

func TestAFileIsFollowedFromCreationToRemoval(t *testing.T) {
	dir := t.TempDir()
	sources := watch(t, dir)
	sources.await("", "")
	write(t, dir+"/a.yaml", sourcetest.PodText("a", "created"))
	sources.await("created", "")
	write(t, dir+"/a.yaml", sourcetest.PodText("a", "edited"))
	sources.await("edited", "")
	write(t, dir+"/.draft", sourcetest.PodText("a", "replaced"))
	sourcetest.Must(t, os.Rename(dir+"/.draft", dir+"/a.yaml"))
	sources.await("replaced", "")
	sourcetest.Must(t, os.Rename(dir+"/a.yaml", dir+"/a.yaml.bak"))
	sources.await("", "")
}

func TestAFileIsNotReadWhileItIsOpenForWriting(t *testing.T) {
	dir := t.TempDir()
	writer, err := os.Create(dir + "/a.yaml")
	sourcetest.Must(t, err)
	_, err = writer.WriteString(sourcetest.PodText("a", "valid-so-far"))
	sourcetest.Must(t, err)
	sources := watch(t, dir)
	sources.await("", "a.yaml")
	sourcetest.Must(t, writer.Close())
	sources.await("valid-so-far", "")
}

func TestTheDirectoryMayAppearVanishAndBeReplaced(t *testing.T) {
	root := t.TempDir()
	dir := root + "/etc/manifests"
	sources := watch(t, dir)
	sources.await("", "no such file")
	if state := sources.Reports()[0].State; state != desired.Absent {
		t.Errorf("state = %s, want absent", state)
	}
	write(t, dir+"/a.yaml", sourcetest.PodText("a", "first"))
	sources.await("first", "")
	sourcetest.Must(t, os.Rename(root+"/etc", root+"/old"))
	sources.await("first", "no such file")
	write(t, root+"/new/manifests/b.yaml", sourcetest.PodText("b", "second"))
	sourcetest.Must(t, os.Rename(root+"/new", root+"/etc"))
	sources.await("second", "")
	write(t, dir+"/b.yaml", sourcetest.PodText("b", "third"))
	sources.await("third", "")
}

func TestSwappedSymlinksAreFollowed(t *testing.T) {
	for _, path := range []string{"/current", "/current/a.yaml", "/links"} {
		t.Run(path, func(t *testing.T) {
			root := t.TempDir()
			write(t, root+"/v1/a.yaml", sourcetest.PodText("a", "first"))
			write(t, root+"/v2/a.yaml", sourcetest.PodText("a", "second"))
			sourcetest.Must(t, os.Mkdir(root+"/links", 0o700))
			swapLink(t, "../current/a.yaml", root+"/links/a.yaml")
			swapLink(t, "v1", root+"/current")
			sources := watch(t, root+path)
			sources.await("first", "")
			swapLink(t, root+"/v2", root+"/current")
			sources.await("second", "")
			write(t, root+"/v2/a.yaml", sourcetest.PodText("a", "edited"))
			sources.await("edited", "")
		})
	}
}
