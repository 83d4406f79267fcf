package helperclient

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"berth/internal/backoff"
	"berth/internal/helper/logs"
	"berth/internal/helper/protocol"
)

// startWait is how long a reader waits for a helper that is starting, before it makes do with what is stored.
const startWait = 2 * time.Second

func retryPolicy() backoff.Policy {
	return backoff.Policy{Start: 2 * time.Millisecond, Max: 250 * time.Millisecond}
}

// Keep has the helper move a log's output from now on. It does not wait for the helper, as the spools hold the output meanwhile.
func (c *Client) Keep(log logs.Log) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, kept := c.kept[log.Container]
	if kept && (log.Pipes == known.Pipes || log.Pipes == [2]logs.Pipe{}) || log.Path == "" || log.Finished() {
		return
	}
	if err := c.register(log); err != nil {
		c.options.Log.Warn("cannot pass a container's output to the helper, so its log is not written", "path", log.Path, "error", err)
		return
	}
	c.kept[log.Container] = log
	c.unsent.Insert(log.Container)
	c.changed.Notify()
}

func (c *Client) register(log logs.Log) error {
	folder, err := log.Open()
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := errors.Join(folder.Grant(protocol.User), c.createFolder()); err != nil {
		return err
	}
	return c.folder.LogEntry(log.Container).Save(log)
}

// Kept returns the logs that are being moved, of the containers whose ID has the prefix.
func (c *Client) Kept(prefix string) (kept []logs.Log) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for container, log := range c.kept {
		if strings.HasPrefix(container, prefix) {
			kept = append(kept, log)
		}
	}
	return kept
}

func (c *Client) keeps(log logs.Log) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, kept := c.kept[log.Container]
	return kept
}

// Abandon lets go of a log and leaves its files, so Keep can take it up again.
func (c *Client) Abandon(ctx context.Context, log logs.Log) {
	if !c.keeps(log) {
		return
	}
	c.mu.Lock()
	delete(c.kept, log.Container)
	c.unsent.Delete(log.Container)
	// A helper passes over an entry whose spool has gone.
	_ = c.folder.LogEntry(log.Container).Remove()
	c.mu.Unlock()
	c.drop(ctx, log)
}

func (c *Client) drop(ctx context.Context, log logs.Log) {
	// A helper that is not there keeps nothing.
	_ = c.ask(context.WithoutCancel(ctx), protocol.Request{Verb: protocol.Drop, Log: log})
}

// Finish moves the last output of a container whose shim has gone, and removes the spools. It can be repeated.
func (c *Client) Finish(ctx context.Context, log logs.Log) {
	if log.Path != "" && !log.Finished() {
		if err := c.finish(ctx, log); err != nil && !errors.Is(err, fs.ErrNotExist) {
			c.options.Log.Warn("cannot store the last of a container's output", "path", log.Path, "error", err)
		}
	}
	if log.Finished() {
		c.Abandon(ctx, log)
	}
}

func (c *Client) finish(ctx context.Context, log logs.Log) error {
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	err := c.moveRest(ctx, log)
	// A helper that is starting has the log, but does not answer yet.
	for attempts := 1; errors.Is(err, logs.ErrBusy); attempts++ {
		if backoff.Wait(ctx, retryPolicy().Delay(attempts)) != nil {
			return err
		}
		err = c.moveRest(ctx, log)
	}
	// What could not be stored is dropped, as the spools may be what fills the disk.
	folder, openErr := log.Open()
	if openErr != nil {
		return openErr
	}
	defer folder.Close()
	// The request has had the helper keep the log, even if this client never did.
	defer c.drop(ctx, log)
	return errors.Join(err, folder.RemoveSpools())
}

// moveRest does the work itself if no helper does, so that no pod's end depends on one.
func (c *Client) moveRest(ctx context.Context, log logs.Log) error {
	err := c.askAbout(ctx, protocol.Finish, log)
	if err == nil {
		return nil
	}
	if _, refused := errors.AsType[protocol.Refusal](err); refused {
		// The helper may lack what root has, as for a log that it has never been given.
		c.drop(ctx, log)
	}
	folder, err := log.Open()
	if err != nil {
		return err
	}
	return logs.Finish(folder)
}

func (c *Client) askAbout(ctx context.Context, verb protocol.Verb, log logs.Log) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	_, err := c.callAbout(ctx, verb, log)
	return err
}

func (c *Client) callAbout(ctx context.Context, verb protocol.Verb, log logs.Log) (protocol.Conn, error) {
	folder, err := os.Open(filepath.Dir(log.Path))
	if err != nil {
		return protocol.Conn{}, fmt.Errorf("opening the log's folder: %w", err)
	}
	defer func() { _ = folder.Close() }()
	files := []syscall.Conn{folder}
	if verb == protocol.Keep {
		pipes := log.OpenPipes()
		defer protocol.CloseFiles(pipes)
		for _, pipe := range pipes {
			files = append(files, pipe)
		}
	}
	conn, _, err := c.call(ctx, protocol.Request{Verb: verb, Log: log}, files...)
	return conn, err
}

// Follow calls read when the log has the container's output so far, and again whenever it has grown. That goes on through
// a restart of the helper, until read wants no more or has been told that the log is finished.
func (c *Client) Follow(ctx context.Context, log logs.Log, read func(finished bool) (more bool, err error)) error {
	c.Keep(log)
	began := time.Now()
	for failures := 0; !log.Finished(); failures++ {
		if err := backoff.Wait(ctx, retryPolicy().Delay(failures)); err != nil {
			return err
		}
		answered, more, err := c.followHelper(ctx, log, read)
		if answered {
			failures = 0
		} else if !c.supervised.Load() || time.Since(began) > startWait {
			more, err = read(false)
		}
		if !more || err != nil {
			return err
		}
	}
	_, err := read(true)
	return err
}

// followHelper is Follow for as long as one helper keeps the log.
func (c *Client) followHelper(ctx context.Context, log logs.Log, read func(finished bool) (bool, error)) (answered, more bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, lost := c.callAbout(ctx, protocol.Follow, log)
	answered = lost == nil
	for ; lost == nil && !log.Finished(); _, lost = conn.Answer() {
		if more, err := read(false); !more || err != nil {
			return true, false, err
		}
	}
	return answered, true, nil
}
