package podnet

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"
)

// SharedConfDir is the CNI folder in which other container engines keep their networks too.
const SharedConfDir = "/etc/cni/net.d"

// configFiles lists the configurations that are meant for pods, by name, and describes those that are not.
// In a folder that the user has chosen, all are meant for pods.
func (n *Network) configFiles() (files, skipped []string, err error) {
	all, err := libcni.ConfFiles(n.options.ConfDir, []string{".conflist", ".conf", ".json"})
	if err != nil {
		return nil, nil, fmt.Errorf("reading the CNI configuration: %w", err)
	}
	slices.Sort(all)
	if filepath.Clean(n.options.ConfDir) != SharedConfDir {
		return all, nil, nil
	}
	for _, path := range all {
		// A file that cannot be read is reported when it is loaded.
		content, _ := os.ReadFile(path)
		if engine, found := engineOf(filepath.Base(path), content); found {
			skipped = append(skipped, fmt.Sprintf("%s (%s)", filepath.Base(path), engine))
		} else {
			files = append(files, path)
		}
	}
	return files, skipped, nil
}

// engineOf is pure. It names the container engine that has installed or written a file.
func engineOf(fileName string, content []byte) (engine string, found bool) {
	type plugin struct{ Type, Bridge string }
	var config struct {
		plugin
		Name      string
		NerdctlID json.RawMessage
		Plugins   []plugin
	}
	if json.Unmarshal(content, &config) != nil {
		return "", false
	}
	first := config.plugin
	if len(config.Plugins) > 0 {
		first = config.Plugins[0]
	}
	// Podman's networks without a bridge have no mark but the file's name and its indent of three spaces.
	writtenByPodman := fileName == config.Name+".conflist" && bytes.HasPrefix(content, []byte("{\n   \"cniVersion\""))
	switch {
	case config.Name == "podman", strings.HasPrefix(first.Bridge, "cni-podman"), writtenByPodman:
		return "Podman", true
	case config.NerdctlID != nil, first.Bridge == "nerdctl0":
		return "nerdctl", true
	case config.Name == "crio", config.Name == "crio-bridge":
		return "CRI-O", true
	case config.Name == "containerd-net":
		return "containerd", true
	case first.Type == "loopback" && len(config.Plugins) <= 1:
		// It comes with CRI-O and others, and would give a pod no network.
		return "loopback only", true
	}
	return "", false
}

// BuiltIn reports whether new pods get a network of Berth's own.
func (n *Network) BuiltIn() bool {
	files, _, err := n.configFiles()
	return err == nil && len(files) == 0
}
