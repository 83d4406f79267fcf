// Package helperclient starts, watches and replaces the node's helper, and tells it which logs to keep, which names to answer and what to listen for.
package helperclient

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/helper/logs"
	"berth/internal/helper/names"
	"berth/internal/helper/protocol"
	"berth/internal/mailbox"
)

// callTimeout is how long the helper may take to answer before it counts as hung.
const callTimeout = 10 * time.Second

// Options configure a Client.
type Options struct {
	// Program is the path of berth-helper.
	Program string
	Owner   Owner
	// RunDir must not outlive a reboot.
	RunDir string
	// Resync is how often an idle helper is asked whether it still answers.
	Resync time.Duration
	// Health is told why the helper does not work, or with nil that it does. It reports whether that has changed.
	Health func(error) bool
	Log    *slog.Logger
}

// Client is safe for concurrent use. Without Run, it talks to a helper that is there, and starts none.
type Client struct {
	options Options
	folder  protocol.Folder
	// supervised is set during Run.
	supervised atomic.Bool
	changed    mailbox.Signal

	mu            sync.Mutex
	folderCreated bool
	// kept is by container, and unsent those of them of which the helper has not heard.
	kept    map[string]logs.Log
	unsent  sets.Set[string]
	names   map[names.View]*Names
	ingress ingressState
}

// New reads what an earlier run of the agent has asked of the helper. It changes nothing.
func New(options Options) *Client {
	c := &Client{
		options: options,
		folder:  options.Owner.Folder(options.RunDir),
		changed: mailbox.NewSignal(),
		kept:    map[string]logs.Log{},
		unsent:  sets.New[string](),
		names:   map[names.View]*Names{},
	}
	// What cannot be read is asked for again, as the agent finds its containers and its cluster.
	kept, _ := c.folder.Logs()
	for _, log := range kept {
		c.kept[log.Container] = log
	}
	for _, view := range names.Views() {
		settings, _, _ := c.folder.NameSettings(view).Load()
		c.names[view] = &Names{client: c, view: view, settings: settings, tried: make(chan struct{})}
	}
	c.ingress.settings, _, _ = c.folder.IngressSettings().Load()
	c.ingress.answered = mailbox.NewSignal()
	c.reapInherited()
	return c
}

// call sends a request and waits for the first reply. It kills a helper that is hung, which loses nothing.
func (c *Client) call(ctx context.Context, request protocol.Request, files ...syscall.Conn) (protocol.Conn, protocol.Status, error) {
	conn, err := c.folder.Call(ctx, request, files...)
	if err != nil {
		return conn, protocol.Status{}, err
	}
	// Setting a deadline fails only on a closed connection, which Answer reports.
	_ = conn.SetReadDeadline(time.Now().Add(callTimeout))
	status, err := conn.Answer()
	_ = conn.SetReadDeadline(time.Time{})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the helper has not answered within %s", callTimeout)
		c.kill()
	}
	if err != nil {
		conn.Close()
	}
	return conn, status, err
}

// ask is call for a request with one reply.
func (c *Client) ask(ctx context.Context, request protocol.Request, files ...syscall.Conn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	_, _, err := c.call(ctx, request, files...)
	return err
}

func (c *Client) kill() {
	if pid := c.folder.Holder(); pid > 0 {
		c.options.Log.Warn("killing the helper, as it does not answer", "process", pid)
		// It may have ended meanwhile.
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// Dismantle ends the helper for good, and removes its folder.
func (c *Client) Dismantle(ctx context.Context) error {
	// One that is not there, or has had to be killed, finds no folder if systemd starts it again.
	_ = c.ask(ctx, protocol.Request{Verb: protocol.Quit})
	if err := os.RemoveAll(string(c.folder)); err != nil {
		return fmt.Errorf("removing the helper's folder: %w", err)
	}
	return nil
}
