package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/agent/podaccess"
	"berth/internal/agent/volume/persistent"
	"berth/internal/backoff"
	"berth/internal/mailbox"
	"berth/runtime"
)

// Server answers the commands.
type Server struct {
	podaccess.Pods
	Restart func(types.UID) bool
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

func (s Server) perform(ctx context.Context, request Request, streams session) (result Result, err error) {
	if request.Pods || request.Describe {
		s.CheckRuntime(ctx)
	}
	if request.Pods {
		return Result{Pods: s.rows()}, nil
	}
	if request.MissingVolumes {
		result.MissingVolumes, err = s.MissingVolumes(ctx)
		return result, err
	}
	if request.Describe {
		result.Description, err = s.describe(request.Target)
		return result, err
	}
	pod, err := findPod(s.Store.Pods(), request.Target)
	if err != nil {
		return result, err
	}
	if request.Restart {
		if desired.Assigned(pod) && desired.Terminal(pod.Status.Phase) {
			return result, fmt.Errorf("pod %s has finished, and a pod of the API server never runs again; create a new one", pod.Name)
		}
		if desired.Local(pod) && desired.Terminal(pod.Status.Phase) {
			return result, fmt.Errorf("pod %s has finished, and a workload's pod never runs again; restart the workload, as in job/NAME", pod.Name)
		}
		if pod.DeletionTimestamp != nil || pod.Spec.RestartPolicy == "" || !s.Restart(pod.UID) {
			return result, fmt.Errorf("pod %s cannot be restarted, as no source lists it", pod.Name)
		}
		return result, nil
	}
	name, err := findContainer(pod, request.Target.Container)
	if err != nil {
		return result, err
	}
	if request.Logs != nil {
		id, err := s.Run(ctx, pod, name, request.Logs.Previous)
		if err != nil {
			return result, err
		}
		return result, s.Runtime.Logs(ctx, id, request.Logs.LogRequest, streams.stdout)
	}
	if request.Exec == nil {
		return result, errors.New("the running agent does not know this command; restart it after an upgrade")
	}
	id, err := s.Running(ctx, pod, name)
	if err != nil {
		return result, err
	}
	exec := runtime.ExecRequest{
		Command: request.Exec.Command,
		Stdout:  streams.stdout,
		Stderr:  streams.stderr,
		TTY:     request.Exec.TTY,
		Resize:  streams.resize,
	}
	if request.Exec.Stdin {
		exec.Stdin = streams.stdin
	}
	result.ExitCode, err = s.Runtime.Exec(ctx, id, exec)
	return result, err
}
