package volume

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// dataLink is Kubernetes' name, which programs watch to learn of an update.
const dataLink = "..data"

// publish replaces all of a volume's files in one step. Each visible name is a symlink through
// ..data, which in turn points to the current version's folder.
func publish(dir string, files map[string]projectedFile, group *int64) (err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return fmt.Errorf("opening the volume: %w", err)
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	if group != nil {
		for name, file := range files {
			files[name] = projectedFile{file.content, file.mode | 0o440}
		}
	}
	version, _ := root.Readlink(dataLink)
	if version == "" || !holdsExactly(root, version, files) {
		version = ".." + rand.Text()
		if err := writeVersion(root, version, files); err != nil {
			return errors.Join(err, root.RemoveAll(version))
		}
		if err := root.Symlink(version, version+".link"); err != nil {
			return fmt.Errorf("switching to the new files: %w", err)
		}
		if err := root.Rename(version+".link", dataLink); err != nil {
			return fmt.Errorf("switching to the new files: %w", err)
		}
	}
	return tidy(root, version, files)
}

func holdsExactly(root *os.Root, version string, files map[string]projectedFile) bool {
	same := 0
	err := fs.WalkDir(root.FS(), version, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		want, wanted := files[strings.TrimPrefix(name, version+"/")]
		content, err := root.ReadFile(name)
		if err != nil || !wanted || !slices.Equal(content, want.content) {
			return fs.ErrInvalid
		}
		same++
		return nil
	})
	return err == nil && same == len(files)
}

// writeVersion sets modes itself, so that the agent's umask does not matter. The group comes from the volume's setgid bit.
func writeVersion(root *os.Root, version string, files map[string]projectedFile) error {
	if err := root.Mkdir(version, 0o755); err != nil {
		return fmt.Errorf("making the folder for the new files: %w", err)
	}
	folders := sets.New(version)
	for name, file := range files {
		name = path.Join(version, name)
		for folder := path.Dir(name); folder != version; folder = path.Dir(folder) {
			folders.Insert(folder)
		}
		if err := errors.Join(root.MkdirAll(path.Dir(name), 0o755), root.WriteFile(name, file.content, 0o600), root.Chmod(name, file.mode)); err != nil {
			return err
		}
	}
	for folder := range folders {
		if err := root.Chmod(folder, 0o755); err != nil {
			return fmt.Errorf("setting a folder's mode: %w", err)
		}
	}
	return nil
}

// tidy links the visible names, and removes old links and versions. It leaves the rest:
// those are the mount points of volumes within this one.
func tidy(root *os.Root, version string, files map[string]projectedFile) error {
	visible := sets.New[string]()
	for name := range maps.Keys(files) {
		top, _, _ := strings.Cut(name, "/")
		visible.Insert(top)
		if err := root.Symlink(path.Join(dataLink, top), top); err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("linking the new files: %w", err)
		}
	}
	entries, err := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		name := entry.Name()
		if ours := entry.Type() == fs.ModeSymlink || strings.HasPrefix(name, ".."); ours && name != dataLink && name != version && !visible.Has(name) {
			err = errors.Join(err, root.RemoveAll(name))
		}
	}
	return err
}
