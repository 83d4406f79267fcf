package filesource

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"berth/podconfig/internal/lastgood"
)

// Limits on a folder, all of which is in memory during a look. docs/limits.md states them.
const (
	maxFolderEntries = 5000
	maxFolderBytes   = 16 << 20
)

// ReadFolder looks at each entry of the folder actual, which messages call shown. A folder past a limit gives
// no readings at all, as a file that is left out would count as removed.
func ReadFolder(actual, shown string, read func(fs.DirEntry) (r lastgood.Reading, present bool)) (readings []lastgood.Reading, err error) {
	entries, err := listFolder(actual)
	if err != nil {
		return nil, err
	}
	total := 0
	for _, entry := range entries {
		if reason, ignored := ignoreEntry(entry); ignored {
			readings = append(readings, lastgood.Reading{Name: entry.Name(), Path: filepath.Join(shown, entry.Name()), Ignored: true, IgnoreReason: reason})
		} else if r, present := read(entry); present {
			readings = append(readings, r)
			total += len(r.Data)
		}
		if total > maxFolderBytes {
			return nil, fmt.Errorf("its manifests are larger than the limit of %d MiB together; move some out of it", maxFolderBytes>>20)
		}
	}
	return readings, nil
}

func listFolder(path string) ([]fs.DirEntry, error) {
	folder, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("opening the folder: %w", err)
	}
	defer func() { _ = folder.Close() }()
	entries, err := folder.ReadDir(maxFolderEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("listing the folder: %w", err)
	}
	if len(entries) > maxFolderEntries {
		return nil, fmt.Errorf("has more than the limit of %d entries; move some out of it", maxFolderEntries)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	return entries, nil
}

func ignoreEntry(entry fs.DirEntry) (reason string, ignored bool) {
	if entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
		return "folders are not searched", true
	}
	return ignoreName(entry.Name())
}

func ignoreName(name string) (reason string, ignored bool) {
	if strings.HasPrefix(name, ".") {
		return "it is hidden", true
	}
	switch strings.ToLower(filepath.Ext(name)) {
	case ".yaml", ".yml", ".json":
		return "", false
	}
	return "its name does not end in .yaml, .yml or .json", true
}
