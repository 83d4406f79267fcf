// Package imagearchive imports the image archives that are put in a folder.
package imagearchive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"

	"berth/internal/agent/host/pathwatch"
	"berth/internal/agent/image/pulled"
	"berth/internal/statefile"
)

const importTimeout = time.Hour

// Folder is a folder of archives. Removing an archive does not remove its images.
type Folder struct {
	Path string
	// StatePath remembers what has been imported, so that a restart does not read every archive again.
	StatePath string
	Rescan    time.Duration
	Log       *slog.Logger
	// Pulled forgets an image that is imported, so that it is never collected.
	Pulled *pulled.Store
	Import func(ctx context.Context, archive io.Reader) (references []string, err error)
	Absent func(ctx context.Context, reference string) bool
	// Imported is called after each import, and Scanned after each look at the folder.
	Imported, Scanned func()
}

// archive is a stored record of one file.
type archive struct {
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
	Images   []string  `json:"images"`
}

func stateFile(path string) statefile.File[map[string]archive] {
	return statefile.File[map[string]archive]{Path: path}
}

var errOpenForWriting = errors.New("is open for writing")

func isArchive(name string) bool {
	return !strings.HasPrefix(name, ".") && slices.ContainsFunc([]string{".tar", ".tar.gz", ".tgz"}, func(suffix string) bool {
		return strings.HasSuffix(strings.ToLower(name), suffix)
	})
}

// Run imports until ctx ends.
func (f Folder) Run(ctx context.Context) {
	watcher := pathwatch.New(f.Log, isArchive)
	defer watcher.Close()
	state := stateFile(f.StatePath)
	// Without its record, an archive is imported again.
	done, _, _ := state.Load()
	for {
		scanned, imported := f.scan(ctx, watcher, done)
		done = scanned
		if imported {
			if err := state.Save(done); err != nil {
				f.Log.Warn("cannot record the imported archives", "error", err)
			}
		}
		f.Scanned()
		if !watcher.Wait(ctx, nil, f.Rescan) {
			return
		}
	}
}

func (f Folder) scan(ctx context.Context, watcher *pathwatch.Watcher, before map[string]archive) (done map[string]archive, imported bool) {
	defer watcher.DropUnused()
	dir := watcher.Follow(f.Path)
	watcher.Directory(dir)
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.Log.Warn("cannot read the folder of image archives", "error", err)
		return before, false
	}
	done = map[string]archive{}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || !isArchive(entry.Name()) {
			continue
		}
		known := before[entry.Name()]
		if known.Size == info.Size() && known.Modified.Equal(info.ModTime()) && !slices.ContainsFunc(known.Images, func(image string) bool { return f.Absent(ctx, image) }) {
			done[entry.Name()] = known
			continue
		}
		images, err := f.load(ctx, watcher, path)
		switch {
		case errors.Is(err, errOpenForWriting):
		case err != nil && ctx.Err() == nil:
			f.Log.Warn("cannot import an image archive; write it with docker save or ctr images export", "file", path, "error", err)
		case err == nil:
			f.Log.Info("imported an image archive", "file", path, "images", images)
			done[entry.Name()] = archive{Size: info.Size(), Modified: info.ModTime(), Images: images}
			imported = true
			f.Imported()
		}
	}
	return done, imported
}

func (f Folder) load(ctx context.Context, watcher *pathwatch.Watcher, path string) (images []string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("opening the archive: %w", err)
	}
	defer func() { _ = file.Close() }()
	if pathwatch.HasWriter(file) {
		watcher.NextClose(path)
		return nil, errOpenForWriting
	}
	ctx, cancel := context.WithTimeout(ctx, importTimeout)
	defer cancel()
	names, err := f.Import(ctx, file)
	for _, name := range names {
		if named, err := reference.ParseDockerRef(name); err == nil {
			images = append(images, named.String())
		}
	}
	if err == nil && len(images) == 0 {
		err = errors.New("it holds no image with a name")
	}
	return images, errors.Join(err, f.Pulled.Forget(func(e pulled.Entry) bool { return slices.Contains(images, e.Reference) }))
}

// Imported lists the images of the archives that a Folder with that StatePath has imported.
func Imported(statePath string) (references []string) {
	done, _, _ := stateFile(statePath).Load()
	for _, file := range done {
		references = append(references, file.Images...)
	}
	return references
}
