package conformance

import (
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"k8s.io/client-go/util/cert"

	"berth/internal/localimage"
	"berth/test/framework/host"
)

// standIn replaces one of the suite's images, as no public registry is in reach.
type standIn struct {
	entrypoint, command []string
	user                string
	// layers name functions of layers.sh. They lie on its base.
	layers []string
}

// standIns are keyed by the image's name without registry and tag. The picked tests run no other image.
func standIns() map[string]standIn {
	agnhost := []string{"/agnhost"}
	webServer := standIn{command: []string{"nginx"}, layers: []string{"nginx"}}
	return map[string]standIn{
		"agnhost":          {entrypoint: agnhost, command: []string{"pause"}, layers: []string{"network_tools", "agnhost"}},
		"busybox":          {command: []string{"sh"}},
		"etcd":             {command: []string{"etcd"}, layers: []string{"etcd"}},
		"httpd":            webServer,
		"jessie-dnsutils":  {command: []string{"bash"}, layers: []string{"network_tools"}},
		"nautilus":         {entrypoint: agnhost, command: []string{"test-webserver"}, layers: []string{"network_tools", "agnhost", "nautilus"}},
		"nginx":            webServer,
		"nonewprivs":       {command: []string{"nnp"}, layers: []string{"nonewprivs"}},
		"nonroot":          {user: "1234"},
		"pause":            {entrypoint: []string{"/pause"}},
		"sample-apiserver": {entrypoint: []string{"/sample-apiserver"}, layers: []string{"sample_apiserver"}},
	}
}

// pushImages fills the host's registry, and returns the path of the file that points the suite at it.
func pushImages(h *host.Host) (repoList string) {
	repoList = filepath.Join(h.Dir, "repo-list.yaml")
	h.Write(repoList, strings.ReplaceAll(`
promoterE2eRegistry: REGISTRY
gcRegistry: REGISTRY
gcEtcdRegistry: REGISTRY
buildImageRegistry: REGISTRY/absent
cloudProviderGcpRegistry: REGISTRY/absent
dockerLibraryRegistry: REGISTRY/absent
gcAuthenticatedRegistry: REGISTRY/absent
invalidRegistry: REGISTRY/absent
privateRegistry: REGISTRY/absent
sigStorageRegistry: REGISTRY/absent
`, "REGISTRY", h.Registry.Address))

	builder := newImageBuilder(h)
	images := h.Run("env", "KUBE_TEST_REPO_LIST="+repoList, upstreamProgram("e2e.test"), "--list-images")
	for _, reference := range strings.Fields(images) {
		nameAndTag := strings.TrimPrefix(reference, h.Registry.Address+"/")
		name, _, _ := strings.Cut(nameAndTag, ":")
		if image, needed := standIns()[name]; needed {
			h.Registry.PushImage(nameAndTag, builder.build(nameAndTag, image))
		}
	}
	return repoList
}

// imageBuilder makes each layer once.
type imageBuilder struct {
	h      *host.Host
	dir    string
	layers map[string]registryv1.Layer
}

func newImageBuilder(h *host.Host) imageBuilder {
	b := imageBuilder{h: h, dir: filepath.Join(h.Dir, "layers"), layers: map[string]registryv1.Layer{}}
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	h.Must(err)
	h.Write(filepath.Join(b.dir, "localhost.crt"), string(certificate))
	h.Write(filepath.Join(b.dir, "localhost.key"), string(key))
	return b
}

func (b imageBuilder) build(nameAndTag string, image standIn) registryv1.Image {
	built, err := localimage.Build(registryv1.Config{
		Entrypoint: image.entrypoint, Cmd: image.command, User: image.user, Env: []string{"PATH=/usr/local/bin:/bin"},
		// The label gives each tag an image ID of its own.
		Labels: map[string]string{"stands-in-for": nameAndTag},
	}, nil)
	b.h.Must(err)
	for _, name := range append([]string{"base"}, image.layers...) {
		built, err = mutate.AppendLayers(built, b.layer(name))
		b.h.Must(err)
	}
	return built
}

func (b imageBuilder) layer(name string) registryv1.Layer {
	if b.layers[name] == nil {
		b.h.Run("bash", "layers.sh", name, b.dir, host.Program(""), os.Getenv(upstreamEnv))
		layer, err := tarball.LayerFromFile(filepath.Join(b.dir, name+".tar"), tarball.WithCompressionLevel(gzip.NoCompression))
		b.h.Must(err)
		b.layers[name] = layer
	}
	return b.layers[name]
}
