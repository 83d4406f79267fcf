package containerd

import (
	"fmt"
	"maps"
	"os/exec"
)

// programOf finds the OCI runtime behind a handler. It is "" for the shim's own choice, which is runc.
// A RuntimeClass cannot name just any program, as that runs as root.
func (r *Runtime) programOf(handler string) (string, error) {
	programs := map[string]string{"": "", "runc": "", "crun": "crun", "youki": "youki", "nvidia": "nvidia-container-runtime"}
	maps.Copy(programs, r.options.Handlers)
	program, known := programs[handler]
	if !known {
		return "", fmt.Errorf("the node has no runtime handler %q; give the agent --runtime-handler=%s=PROGRAM", handler, handler)
	}
	if program == "" {
		return "", nil
	}
	path, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("runtime handler %q: %w; install it", handler, err)
	}
	return path, nil
}
