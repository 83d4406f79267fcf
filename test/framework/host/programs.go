package host

import (
	"maps"
	"os"
	"os/exec"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"

	"berth/internal/localimage"
)

// BuildFromPrograms makes an image of the machine's own programs, which go to /bin, and the libraries that they load.
func (r *Registry) BuildFromPrograms(config registryv1.Config, extra map[string][]byte, programs ...string) registryv1.Image {
	h := r.host
	h.T.Helper()
	files := map[string][]byte{"/tmp/": nil, "/etc/passwd": []byte("root:x:0:0::/:/bin/sh\n"), "/etc/group": []byte("root:x:0:\n")}
	for _, program := range programs {
		path := h.findProgram(program)
		files["/bin/"+program] = []byte(h.Read(path))
		h.Must(localimage.AddLibraries(files, path))
	}
	maps.Copy(files, extra)
	config.Env = append(config.Env, "PATH=/bin")
	image, err := localimage.Build(config, files)
	h.Must(err)
	return image
}

// findProgram prefers the servers that make has unpacked among the built programs.
func (h *Host) findProgram(name string) string {
	h.T.Helper()
	if _, err := os.Stat(Program(name)); err == nil {
		return Program(name)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		h.T.Fatalf("%v; run make test-programs", err)
	}
	return path
}
