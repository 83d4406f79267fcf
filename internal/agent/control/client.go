package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"

	"berth/runtime"
)

// Streams are the client's end of an operation. Stdin and Resize may be nil.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Resize         <-chan runtime.TerminalSize
}

// The errors after which a later Call may succeed.
var (
	ErrNoAgent = errors.New("no agent is running")
	ErrClosed  = errors.New("the agent closed the connection; it serves only root, and may have been stopped")
)

// Call has the agent of a root folder perform one operation.
func Call(ctx context.Context, root string, request Request, streams Streams) (Result, error) {
	conn, err := atSocket(root, func(path string) (net.Conn, error) { return net.Dial("unix", path) })
	if errors.Is(err, fs.ErrPermission) {
		return Result{}, errors.New("only root may talk to the agent; run this with sudo")
	}
	if err != nil {
		return Result{}, fmt.Errorf("%w on %s; start it, or set --root-dir", ErrNoAgent, root)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	encoder := json.NewEncoder(conn)
	// A failure to send shows as a failure to receive.
	_ = encoder.Encode(request)
	forward(ctx, &sender[input]{encoder: encoder}, streams)
	for decoder := json.NewDecoder(conn); ; {
		var message output
		if err := decoder.Decode(&message); err != nil {
			return Result{}, cmp.Or(ctx.Err(), ErrClosed)
		}
		switch {
		case message.Result != nil && message.Result.Error != "":
			return Result{}, errors.New(message.Result.Error)
		case message.Result != nil:
			return *message.Result, nil
		case len(message.Stderr) > 0:
			_, err = streams.Stderr.Write(message.Stderr)
		default:
			_, err = streams.Stdout.Write(message.Stdout)
		}
		if err != nil {
			return Result{}, fmt.Errorf("passing on the output: %w", err)
		}
	}
}

func forward(ctx context.Context, to *sender[input], streams Streams) {
	go func() {
		for {
			select {
			case size := <-streams.Resize:
				_ = to.send(input{Resize: &size})
			case <-ctx.Done():
				return
			}
		}
	}()
	if streams.Stdin != nil {
		go func() {
			_, _ = io.Copy(writerFunc(func(data []byte) error { return to.send(input{Stdin: data}) }), streams.Stdin)
			_ = to.send(input{StdinEnd: true})
		}()
	}
}
