package docker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/fsnotify/fsnotify"
	"k8s.io/apimachinery/pkg/types"

	"berth/runtime"
	"berth/runtime/internal/logview"
)

// labelLogLink holds the Path of the container's Log, so that another run of the agent can start it.
const labelLogLink = "io.berth.run.logLink"

// linkLog comes before the start, so that no crash loses the link. Docker tells the file's path only afterwards.
func (d *daemon) linkLog(uid types.UID, details container.InspectResponse) error {
	// A container of format 1 has no such label, and so its image could have set one.
	link := details.Config.Labels[labelLogLink]
	if !strings.Contains(link, string(uid)) {
		return nil
	}
	file := filepath.Join(d.root, "containers", details.ID, details.ID+"-json.log")
	// An earlier container of the same run may have left one.
	_ = os.Remove(link)
	if err := os.Symlink(file, link); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("linking to the container's log: %w", err)
	}
	return nil
}

// Logs implements runtime.Runtime. It reads Docker's files. The daemon itself treats each 16 KiB of a long line
// as a line, with a timestamp of its own, and in version 20.10 its follower repeats lines when they are rotated.
func (r *Runtime) Logs(ctx context.Context, id string, request runtime.LogRequest, to io.Writer) error {
	details, err := r.client().ContainerInspect(ctx, id)
	if err != nil || details.LogPath == "" {
		// A container that has never started has no file.
		return classify(err)
	}
	files := &logFiles{path: details.LogPath, view: logview.New(jsonFormat{}, request, to)}
	defer files.close()
	if !request.Follow || !details.State.Running {
		return files.show(!details.State.Running)
	}
	return r.follow(ctx, id, files)
}

func (r *Runtime) follow(ctx context.Context, id string, files *logFiles) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watching the log: %w; follow fewer logs at once, or raise fs.inotify.max_user_instances", err)
	}
	defer func() { _ = watcher.Close() }()
	if err := watcher.Add(filepath.Dir(files.path)); err != nil {
		return fmt.Errorf("watching the log: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	exited, errs := r.client().ContainerWait(ctx, id, container.WaitConditionNotRunning)
	for {
		if err := files.show(false); err != nil {
			return err
		}
		select {
		case <-watcher.Events:
		case err := <-watcher.Errors:
			if !errors.Is(err, fsnotify.ErrEventOverflow) {
				return err
			}
		case <-exited:
			return files.show(true)
		case err := <-errs:
			err = ignoreNotFound(err)
			return errors.Join(files.show(err == nil), err)
		}
	}
}

// jsonFormat implements logview.Format for the json-file driver.
type jsonFormat struct{}

// Peek relies on the order of the keys. Within the text, a quote would be escaped.
func (jsonFormat) Peek(record []byte) (stream logview.Stream, complete, ok bool) {
	text, rest, ok := bytes.Cut(record, []byte(`","stream":"`))
	if bytes.HasPrefix(rest, []byte("stderr")) {
		stream = 1
	}
	before, endsInN := bytes.CutSuffix(text, []byte("n"))
	backslashes := len(before) - len(bytes.TrimRight(before, `\`))
	return stream, endsInN && backslashes%2 == 1, ok
}

func (jsonFormat) Decode(record []byte) (text []byte, stamp time.Time, ok bool) {
	var decoded struct {
		Log  string    `json:"log"`
		Time time.Time `json:"time"`
	}
	err := json.Unmarshal(record, &decoded)
	return []byte(decoded.Log), decoded.Time, err == nil
}
