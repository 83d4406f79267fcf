package node

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"berth/internal/statefile"
)

// Name is the override, or else the host name, in lower case as the kubelet has it.
func Name(override string) (string, error) {
	name := override
	if name == "" {
		var err error
		name, err = os.Hostname()
		if err != nil {
			return "", fmt.Errorf("reading the host name: %w", err)
		}
	}
	name = strings.ToLower(strings.TrimSpace(name))
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%q cannot be a node's name; set --hostname-override to letters, digits, '-' and '.'", name)
	}
	return name, nil
}

// keptName is a stored format.
type keptName struct {
	Name string `json:"name"`
	// MachineID keeps the copies of one disk image from all taking its name.
	MachineID string `json:"machineID"`
}

// NamePath is the file that holds the node's name.
func NamePath(root string) string { return filepath.Join(root, "node.json") }

func nameFile(root string) statefile.File[keptName] {
	return statefile.File[keptName]{Path: NamePath(root)}
}

// KeptName returns the name that KeepName has stored on this machine, or "".
func KeptName(root string) string {
	// Without the file, the containers' labels tell the name.
	kept, _, _ := nameFile(root).Load()
	if kept.MachineID != machineID() {
		return ""
	}
	return kept.Name
}

// KeepName stores the node's name, unless it is stored.
func KeepName(root, name string) error {
	if KeptName(root) == name {
		return nil
	}
	if err := nameFile(root).SaveDurably(keptName{Name: name, MachineID: machineID()}); err != nil {
		return fmt.Errorf("storing the node's name: %w", err)
	}
	return nil
}

func machineID() string { return readText("/etc/machine-id") }
