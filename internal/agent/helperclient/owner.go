package helperclient

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"

	"berth/internal/agent/host/node"
	"berth/internal/helper/protocol"
	"berth/internal/statefile"
)

const (
	// ProgramName is the helper's file, which lies beside the agent's.
	ProgramName  = "berth-helper"
	folderPrefix = "helper-"
)

// Owner is the agent of a helper. As with containers, either part identifies it, so changing one strands no helper.
type Owner struct {
	Node string `json:"node"`
	Root string `json:"root"`
}

func ownerFile(folder protocol.Folder) statefile.File[Owner] {
	return statefile.File[Owner]{Path: filepath.Join(string(folder), "owner.json")}
}

// Folder is that of the owner's helper. It need not exist.
func (o Owner) Folder(runDir string) protocol.Folder {
	paths, _ := filepath.Glob(filepath.Join(runDir, folderPrefix+"*"))
	for _, path := range paths {
		if other, found, _ := ownerFile(protocol.Folder(path)).Load(); found && (other.Node == o.Node || other.Root == o.Root) {
			return protocol.Folder(path)
		}
	}
	return protocol.Folder(filepath.Join(runDir, folderPrefix+shortHash(o.Node+"\x00"+o.Root)))
}

func shortHash(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }

// createFolder is put off until the helper is needed. The caller holds the mutex.
func (c *Client) createFolder() error {
	if c.folderCreated {
		return nil
	}
	if err := c.folder.Create(); err != nil {
		return err
	}
	if err := ownerFile(c.folder).Save(c.options.Owner); err != nil {
		return err
	}
	c.folderCreated = true
	return nil
}

// FindProgram returns where the helper's program must be, also with the error that it is not.
func FindProgram() (string, error) { return node.FindProgram(ProgramName) }
