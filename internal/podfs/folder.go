// Package podfs lays out a pod's folder and prepares what its containers mount.
package podfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/safefs"
)

const folderPrefix = "berth-"

// Folder is the path of one pod's folder.
type Folder string

func podsDir(root string) string { return filepath.Join(root, "pods") }

// Of returns a pod's folder under the agent's root folder. It may not exist.
func Of(root string, uid types.UID) Folder {
	return Folder(filepath.Join(podsDir(root), folderPrefix+string(uid)))
}

// Pods lists the pods that have a folder.
func Pods(root string) ([]types.UID, error) {
	entries, err := os.ReadDir(podsDir(root))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var uids []types.UID
	for _, entry := range entries {
		// The root folder might be shared by mistake, say with a kubelet. Its folders are not ours to remove.
		if uid, ours := strings.CutPrefix(entry.Name(), folderPrefix); ours && entry.IsDir() {
			uids = append(uids, types.UID(uid))
		}
	}
	return uids, err
}

func (f Folder) path(elements ...string) string {
	return filepath.Join(string(f), filepath.Join(elements...))
}

// StatePath is the file for what neither the runtime nor the labels can hold.
func (f Folder) StatePath() string { return f.path("state.json") }

// LogPath is the file for the output of one run of a container.
func (f Folder) LogPath(container string, attempt int32) string {
	return f.path("logs", container, strconv.Itoa(int(attempt))+".log")
}

// RemoveRun removes the files of one run of a container.
func (f Folder) RemoveRun(container string, attempt int32) error {
	return safefs.RemoveAll(f.LogPath(container, attempt))
}

// Remove removes the folder, except what is mounted in it: see safefs.ErrMounted.
func (f Folder) Remove() error {
	// The state goes last: until the data is gone, a restart must know that the pod was being removed.
	err := safefs.RemoveAll(f.path("volumes"))
	if err != nil && !errors.Is(err, safefs.ErrMounted) {
		return err
	}
	return safefs.RemoveAll(string(f))
}
