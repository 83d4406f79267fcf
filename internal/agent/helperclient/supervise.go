package helperclient

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/backoff"
	"berth/internal/helper/logs"
	"berth/internal/helper/names"
	"berth/internal/helper/protocol"
)

const (
	// stableAfter is how long a helper must have run for its end not to count as one more failure in a row.
	stableAfter = 5 * time.Second
	// crashLoop is how many such ends make the node unready.
	crashLoop = 8
)

var errEnded = errors.New("the helper has ended")

// Run keeps a helper running from when one is first needed, and leaves it running when ctx ends.
// It replaces one whose program is not the one on the disk.
func (c *Client) Run(ctx context.Context) {
	c.supervised.Store(true)
	defer c.supervised.Store(false)
	for !c.needed() {
		select {
		case <-ctx.Done():
			return
		case <-c.changed:
		}
	}
	c.upgrade(ctx)
	retry := backoff.Policy{Start: 20 * time.Millisecond, Max: stableAfter}
	for failures := 0; backoff.Wait(ctx, retry.Delay(failures)) == nil; failures++ {
		began := time.Now()
		err := c.supervise(ctx, failures >= crashLoop)
		ended := errors.Is(err, errEnded)
		if ended && time.Since(began) > stableAfter {
			failures = 0
		}
		switch {
		case ctx.Err() != nil:
		case ended && failures < crashLoop:
			c.options.Log.Warn("the helper has ended, so it is started again")
		case ended:
			c.reportFailure(fmt.Errorf("the helper ends again and again; see journalctl -t %s", ProgramName))
		case failures > 1 || errors.Is(err, errNotStarted):
			c.reportFailure(err)
		}
	}
}

func (c *Client) reportFailure(err error) {
	for _, server := range c.names {
		server.endAttempt()
	}
	if c.options.Health(err) {
		c.options.Log.Warn("the helper does not work, so pods may lack their names and logs", "error", err)
	}
}

func (c *Client) needed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.kept) > 0 || c.needsDNS() || c.ingress.settings.Listens() || c.folder.Holder() > 0
}

// upgrade leaves the running helper in charge if the new one does not start.
func (c *Client) upgrade(ctx context.Context) {
	running, err := c.status(ctx)
	if build, _ := protocol.Build(c.options.Program); err != nil || running.Build == build {
		return
	}
	c.options.Log.Info("replacing the helper", "from", running.Version)
	if err := c.launch(ctx, 0, func(status protocol.Status) bool { return status.Build != running.Build }); err != nil && ctx.Err() == nil {
		c.options.Log.Warn("cannot replace the helper, so the old one runs on", "error", err)
	}
}

// replaceLeaving starts a successor while the sockets are still there to be taken over.
func (c *Client) replaceLeaving(ctx context.Context) {
	if err := c.launch(ctx, c.PID(), func(status protocol.Status) bool { return !status.Leaving }); err != nil && ctx.Err() == nil {
		c.options.Log.Warn("cannot replace the helper before it ends", "error", err)
	}
}

func (c *Client) status(ctx context.Context) (protocol.Status, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	_, status, err := c.call(ctx, protocol.Request{Verb: protocol.Hello})
	return status, err
}

// supervise serves one helper until it ends or fails. After a crash loop, it counts as healthy only once it has lasted.
func (c *Client) supervise(ctx context.Context, afterCrashLoop bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, running, err := c.call(ctx, protocol.Request{Verb: protocol.Hello})
	if err != nil {
		if err := c.launch(ctx, 0, func(protocol.Status) bool { return true }); err != nil {
			return err
		}
		conn, running, err = c.call(ctx, protocol.Request{Verb: protocol.Hello})
	}
	if err != nil {
		return err
	}
	go func() {
		defer cancel()
		// A second reply says that it is leaving.
		if _, err := conn.Answer(); err == nil {
			c.replaceLeaving(ctx)
		}
	}()
	// This helper may have read its folder before the last changes.
	c.mu.Lock()
	c.unsent = sets.KeySet(c.kept)
	c.names[names.Cluster].unsent = true
	c.names[names.Local].unsent = c.names[names.Local].settings.Address.IsValid()
	c.ingress.unsent = c.ingress.unsent || c.ingress.settings.Listens() || running.ServesHTTP
	c.mu.Unlock()
	var lasted <-chan time.Time
	if afterCrashLoop {
		lasted = time.After(stableAfter)
	}
	for {
		err := errors.Join(c.names[names.Cluster].send(ctx, protocol.SetNames), c.names[names.Local].send(ctx, protocol.SetLocalNames), c.sendIngress(ctx), c.sendLogs(ctx))
		if ctx.Err() != nil {
			return errEnded
		}
		if err != nil {
			return err
		}
		if lasted == nil {
			c.options.Health(nil)
		}
		select {
		case <-ctx.Done():
			return errEnded
		case <-c.changed:
		case <-lasted:
			lasted = nil
		case <-time.After(c.options.Resync):
			// One that is hung gets killed by this, which ends ctx.
			_, _ = c.status(ctx)
		}
	}
}

// sendLogs leaves one that the helper refuses for the next round, as that is no fault of the whole node.
func (c *Client) sendLogs(ctx context.Context) error {
	var unsent []logs.Log
	c.mu.Lock()
	for container := range c.unsent {
		unsent = append(unsent, c.kept[container])
	}
	c.mu.Unlock()
	for _, log := range unsent {
		err := c.askAbout(ctx, protocol.Keep, log)
		if _, refused := errors.AsType[protocol.Refusal](err); refused {
			c.options.Log.Warn("the helper cannot keep a container's output, so its log is not written", "path", log.Path, "error", err)
			continue
		}
		if gone := errors.Is(err, fs.ErrNotExist) && log.Finished(); err != nil && !gone {
			return fmt.Errorf("passing on a container's log: %w", err)
		}
		c.mu.Lock()
		c.unsent.Delete(log.Container)
		c.mu.Unlock()
	}
	return nil
}
