package e2e

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

// buildWithVolumes makes an image that runs as user 999, who owns each VOLUME and the file seed in it.
func buildWithVolumes(h *host.Host, paths ...string) registryv1.Image {
	config := registryv1.Config{User: "999:999", Volumes: map[string]struct{}{}}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, path := range paths {
		config.Volumes[path] = struct{}{}
		h.Must(errors.Join(writer.WriteHeader(&tar.Header{Name: path[1:] + "/", Mode: 0o700, Uid: 999, Gid: 999}),
			writer.WriteHeader(&tar.Header{Name: path[1:] + "/seed", Mode: 0o640, Uid: 999, Gid: 999})))
	}
	h.Must(writer.Close())
	return withLayer(h, h.Registry.Build(config, nil), archive)
}

func withLayer(h *host.Host, base registryv1.Image, archive bytes.Buffer) registryv1.Image {
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil })
	h.Must(err)
	image, err := mutate.AppendLayers(base, layer)
	h.Must(err)
	return image
}

func pushWithVolumes(h *host.Host, paths ...string) string {
	return h.Registry.PushImage("volumes:1", buildWithVolumes(h, paths...))
}

func TestAnImagesVolumeLastsAsLongAsItsPod(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		pod := podOf(h, "app", pushWithVolumes(h, "/data", "/exact", "/outer/inner"))
		pod.Spec.Containers[0].SecurityContext = &v1.SecurityContext{ReadOnlyRootFilesystem: new(true)}
		h.Shell(`cd "$1"; mkdir -m 777 exact outer; install -d -o 999 outer/inner`, h.Dir)
		for _, name := range []string{"exact", "outer"} {
			pod.Spec.Volumes = append(pod.Spec.Volumes, host.HostPath(name, h.Dir+"/"+name))
			mount(&pod.Spec.Containers[0], v1.VolumeMount{Name: name, MountPath: "/" + name + "/"})
		}
		run(h, pod)
		host.Equal(h, "the folder", h.Evidence.Ask("app", "stat", "/data"), "999:999 drwx------")
		host.Equal(h, "the image's file", h.Evidence.Ask("app", "stat", "/data/seed"), "999:999 -rw-r-----")
		for _, folder := range []string{"/data", "/exact", "/outer/inner"} {
			h.Evidence.Ask("app", "write", folder+"/note=kept")
		}
		host.Equal(h, "what reached the pod's own volumes", h.Read(h.Dir+"/exact/note")+h.Read(h.Dir+"/outer/inner/note"), "keptkept")

		berth(h, "restart", "app")
		h.Evidence.AwaitNth("app start", 2)
		host.Equal(h, "after a restart", h.Evidence.Ask("app", "read", "/data/note"), "kept")
		agent.Crash(h.Reboot)
		h.Evidence.AwaitNth("app start", 3)
		host.Equal(h, "after a power cut", h.Evidence.Ask("app", "read", "/data/note"), "kept")
		agent.Crash(func() {})
		h.AwaitReady("app")
		description := berth(h, "describe", "app")
		h.Contains(description, "/data in container app is the image's VOLUME, and goes with the pod")
		h.Lacks(description, "/exact", "/outer")

		h.Delete("app")
		h.AwaitClean()
		host.Equal(h, "the hostPath afterwards", h.Read(h.Dir+"/outer/inner/note"), "kept")
	})
}

// Docker would give the container a folder of the image's owner, so one within the pod's volume must serve as well.
func TestOnDockerAVolumeWithinAMountStartsAsTheImageHasIt(t *testing.T) {
	host.On(t, host.Docker, func(h *host.Host) {
		h.StartAgent()
		pod := podOf(h, "app", pushWithVolumes(h, "/outer/missing/data", "/outer/empty", "/outer/disk", "/fixed/cache"))
		h.Shell(`cd "$1"; mkdir -p outer/empty outer/disk fixed/cache; mount -t tmpfs disk outer/disk`, h.Dir)
		pod.Spec.Volumes = append(pod.Spec.Volumes, host.HostPath("fixed", h.Dir+"/fixed"))
		mount(&pod.Spec.Containers[0], v1.VolumeMount{Name: "fixed", MountPath: "/fixed", ReadOnly: true})
		pod.Spec.Volumes = append(pod.Spec.Volumes, host.HostPath("outer", h.Dir+"/outer"))
		mount(&pod.Spec.Containers[0], v1.VolumeMount{Name: "outer", MountPath: "/outer"})
		run(h, pod)
		h.Evidence.Ask("app", "write", "/fixed/cache/note=written")
		host.Equal(h, "files in the read-only volume", h.Run("ls", h.Dir+"/fixed/cache"), "")
		for _, folder := range []string{"/outer/missing/data", "/outer/empty", "/outer/disk"} {
			h.Evidence.Ask("app", "write", folder+"/note=kept")
			host.Equal(h, folder, h.Shell(`cd "$1"; stat -c '%n %u %a' . *`, h.Dir+folder), ". 999 700\nnote 999 644\nseed 999 640")
		}
	})
}

func TestAnImagesVolumeHidesNoMountBehindASymlink(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		for link, target := range map[string]string{"data": "/store", "var/spool": "../spool", "var/state": "/state"} {
			h.Must(writer.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: link, Linkname: target}))
		}
		h.Must(writer.Close())
		declared := map[string]struct{}{"/data": {}, "/var/spool/app": {}, "/var/state": {}, "/app.conf": {}}
		files := map[string][]byte{"/store/": nil, "/spool/app/": nil, "/state/": nil, "/var/": nil, "/app.conf": []byte("the image's")}
		pod := podOf(h, "app", h.Registry.PushImage("links:1", withLayer(h, h.Registry.Build(registryv1.Config{Volumes: declared}, files), archive)))
		folders := map[string]string{"same": "/store", "parent": "/spool", "child": "/state/app"}
		h.Shell(`cd "$1"; mkdir -p same parent/app child`, h.Dir)
		// Docker takes a VOLUME that is a file only under a mount.
		if h.Runtime == host.Docker {
			h.Write(h.Dir+"/file", "the pod's")
			folders["file"] = "/app.conf"
		}
		for name, path := range folders {
			pod.Spec.Volumes = append(pod.Spec.Volumes, host.HostPath(name, h.Dir+"/"+name))
			mount(&pod.Spec.Containers[0], v1.VolumeMount{Name: name, MountPath: path})
		}
		run(h, pod)
		for written, found := range map[string]string{"/data": "same", "/var/spool/app": "parent/app", "/state/app": "child"} {
			h.Evidence.Ask("app", "write", written+"/note=kept")
			host.Equal(h, written, h.Read(h.Dir+"/"+found+"/note"), "kept")
		}
		description := berth(h, "describe", "app")
		h.Contains(description, "/var/state in container app")
		h.Lacks(description, "/data", "/var/spool", "/app.conf")
	})
}

func TestTheManualsPostgresKeepsItsDatabaseThroughAnEdit(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		const data = "/var/lib/postgresql/data"
		// A shell stands in for the server.
		h.Registry.Push("library/postgres:17", registryv1.Config{Volumes: map[string]struct{}{data: {}}, Entrypoint: []string{"/bin/sh", "-c", "trap exit TERM; while :; do sleep 600 & wait; done"}},
			map[string][]byte{"/bin/sh": []byte(h.Read(h.Shell("command -v busybox")))})
		h.StartAgent("--registry-mirror=docker.io=" + h.Registry.Address)
		example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(h.Read("../../docs/static-pods.md"))[1]
		h.Write(dir+"db.yaml", example)
		first := h.AwaitReady("db")
		berth(h, "exec", "db", "--", "sh", "-c", "echo kept >"+data+"/table")
		h.Write(dir+"db.yaml", strings.Replace(example, "spec:\n", "spec:\n  terminationGracePeriodSeconds: 60\n", 1))
		h.AwaitPod("db", func(pod *v1.Pod) bool { return pod.UID != first.UID && host.IsReady(pod) })
		host.Equal(h, "the database", berth(h, "exec", "db", "--", "sh", "-c", "read -r line <"+data+"/table; echo $line"), "kept")
	})
}
