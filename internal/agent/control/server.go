package control

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/podaccess"
	"berth/internal/agent/volume/persistent"
	"berth/internal/backoff"
	"berth/internal/mailbox"
	"berth/runtime"
	"berth/status/workloads"
)

// Server answers the commands.
type Server struct {
	podaccess.Pods
	Restart func(types.UID) bool
	// Debug adds a container to a pod until end is called.
	Debug     func(types.UID, v1.EphemeralContainer) (end func(), found bool)
	Workloads workloads.Reporter
	// Refresh returns once the manifests have been read anew, and Settle once the node's rules and its volumes' records follow the workloads as they are.
	Refresh, Settle func(context.Context) error
	// CheckRuntime brings the Store up to date on whether the runtime answers.
	CheckRuntime   func(context.Context)
	MissingVolumes func(context.Context) ([]persistent.Report, error)
}

// Serve answers until ctx ends.
func (s Server) Serve(ctx context.Context, listener net.Listener) error {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err == nil {
			go s.converse(ctx, conn)
		} else if backoff.Wait(ctx, time.Second) != nil {
			// A passing lack of descriptors must not end the agent.
			return nil
		}
	}
}

// session is one connection's streams.
type session struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	resize         mailbox.Box[runtime.TerminalSize]
}

func (s Server) converse(ctx context.Context, conn net.Conn) {
	defer func() { _ = conn.Close() }()
	decoder := json.NewDecoder(conn)
	replies := &sender[output]{encoder: json.NewEncoder(conn)}
	var request Request
	if decoder.Decode(&request) != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stdin, feed := io.Pipe()
	defer func() { _ = stdin.Close() }()
	streams := session{
		stdin:  stdin,
		resize: mailbox.New[runtime.TerminalSize](),
		stdout: writerFunc(func(data []byte) error { return replies.send(output{Stdout: data}) }),
		stderr: writerFunc(func(data []byte) error { return replies.send(output{Stderr: data}) }),
	}
	go func() {
		// A client that goes away ends its operation.
		defer cancel()
		defer func() { _ = feed.Close() }()
		for {
			var message input
			if decoder.Decode(&message) != nil {
				return
			}
			// Input for a command that has ended is dropped.
			switch {
			case message.Resize != nil:
				streams.resize.Put(*message.Resize)
			case message.StdinEnd:
				_ = feed.Close()
			default:
				_, _ = feed.Write(message.Stdin)
			}
		}
	}()
	result, err := s.perform(ctx, request, streams)
	if err != nil {
		result.Error = err.Error()
	}
	_ = replies.send(output{Result: &result})
}
