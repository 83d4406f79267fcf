package app

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"

	"berth/internal/agent/localplane"
	"berth/internal/agent/volume"
)

const (
	// runDir holds what must not outlive a reboot.
	runDir     = "/run/berth"
	sandboxDir = runDir + "/sandboxes"
	// logLinksDir is where log shippers look.
	logLinksDir = "/var/log/containers"
	// cniStateDir is where CNI plugins keep their own state.
	cniStateDir = "/var/lib/cni"
)

func rootLock(root string) string { return filepath.Join(root, "agent.lock") }

// runFile is one of a node's that last until a reboot.
func runFile(node, extension string) string {
	return fmt.Sprintf("%s/node-%.16x.%s", runDir, sha256.Sum256([]byte(node)), extension)
}

func nameLock(node string) string { return runFile(node, "lock") }

func podLayout(root string) volume.Layout {
	return volume.Layout{Root: root, RunDir: runDir, SELinuxLabel: volume.ContainerFileLabel()}
}

func sourcesDir(root string) string { return filepath.Join(root, "sources") }

func workloadFiles(root, node string) localplane.Files {
	return localplane.Files{
		Disk:        filepath.Join(sourcesDir(root), "workloads.journal"),
		UntilReboot: runFile(node, "journal"),
		Issued:      filepath.Join(sourcesDir(root), "acme.json"),
	}
}

func clusterNetPath(root string) string { return filepath.Join(sourcesDir(root), "network.json") }

func clusterIngressesPath(root string) string {
	return filepath.Join(sourcesDir(root), "ingresses.journal")
}

func wireGuardKeyPath(root string) string { return filepath.Join(root, "wireguard-key.json") }

func pulledImagesPath(root string) string { return filepath.Join(root, "pulled-images.json") }

func imageGrantsPath(root string) string { return filepath.Join(root, "image-grants.json") }

func importedImagesPath(root string) string { return filepath.Join(root, "imported-images.json") }
