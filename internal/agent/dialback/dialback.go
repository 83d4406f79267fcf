// Package dialback brings the agent's port the connections of Berth's control plane, by opening each from the node.
package dialback

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berth/internal/agent/apiclient"
	"berth/internal/backoff"
	"berth/internal/upgrade"
)

const (
	dialTimeout = 10 * time.Second
	// refusedPause is for a control plane of an earlier release, and for a node that has lost its name.
	refusedPause = 30 * time.Second
)

// Listener is a net.Listener while Run runs.
type Listener struct {
	client *apiclient.Client
	node   string
	log    *slog.Logger

	dialed chan net.Conn
	closed chan struct{}
	close  func()
}

// NewListener calls nobody yet.
func NewListener(client *apiclient.Client, node string, log *slog.Logger) *Listener {
	l := &Listener{client: client, node: node, log: log, dialed: make(chan net.Conn), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	return l
}

// Accept returns the next connection.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.dialed:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close ends Accept.
func (l *Listener) Close() error {
	l.close()
	return nil
}

// Addr is empty, as nothing listens.
func (l *Listener) Addr() net.Addr { return &net.TCPAddr{} }

// Run waits for the control plane's orders until ctx ends.
func (l *Listener) Run(ctx context.Context) {
	var dialing sync.WaitGroup
	defer dialing.Wait()
	for failures := 0; ctx.Err() == nil; failures++ {
		reloaded := l.client.Reloaded()
		began := time.Now()
		greeting, err := l.greet(ctx)
		if greeting.Version != "" && !greeting.IsBerth() {
			// Kubernetes has no such route. Only other credentials can lead to another server.
			select {
			case <-ctx.Done():
			case <-reloaded:
			}
			continue
		}
		if greeting.IsBerth() {
			err = l.client.AwaitDialBacks(ctx, l.node, func(id string) { dialing.Go(func() { l.dial(ctx, id) }) })
		}
		if err == nil && time.Since(began) > time.Second {
			failures = 0
		}
		pause := apiclient.Retry(failures)
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			l.log.Debug("the control plane does not let this node dial back", "error", err)
			pause = refusedPause
		}
		waiting, stop := context.WithTimeout(ctx, pause)
		select {
		case <-waiting.Done():
		case <-reloaded:
			// Each refusal of the credentials reloads them.
			_ = backoff.Wait(waiting, apiclient.Retry(failures))
		}
		stop()
	}
}

func (l *Listener) greet(ctx context.Context) (apiclient.Greeting, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return l.client.Greet(ctx)
}

func (l *Listener) dial(ctx context.Context, id string) {
	dialing, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := l.client.DialBack(dialing, l.node, id)
	if refusal, refused := errors.AsType[upgrade.Refusal](err); ctx.Err() != nil && err != nil || refused && refusal.Code == http.StatusNotFound {
		// Nobody waits for it any more.
		return
	}
	if err != nil {
		l.log.Warn("cannot open a connection that the control plane wants for logs, exec or metrics", "error", err)
		return
	}
	select {
	case l.dialed <- conn:
	case <-dialing.Done():
		_ = conn.Close()
	}
}
