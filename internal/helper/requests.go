package helper

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"berth/internal/helper/ingress"
	"berth/internal/helper/logs"
	"berth/internal/helper/names"
	"berth/internal/helper/protocol"
	"berth/internal/helper/routing"
	"berth/internal/mailbox"
)

// acceptPause keeps a helper that is out of descriptors from spinning.
const acceptPause = 100 * time.Millisecond

func (h *helper) accept() {
	for {
		conn, err := h.listener.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptPause)
		default:
			go h.serve(protocol.Conn{UnixConn: conn})
		}
	}
}

func (h *helper) serve(conn protocol.Conn) {
	defer conn.Close()
	request, files, err := protocol.Receive[protocol.Request](conn)
	if err != nil {
		return
	}
	switch request.Verb {
	case protocol.Hello:
		h.greet(conn)
	case protocol.Keep, protocol.Follow, protocol.Finish:
		h.serveLog(conn, request, files)
	case protocol.Drop:
		h.keeper.Drop(request.Log.Path)
		reply(conn, nil)
	case protocol.SetNames:
		reply(conn, h.names[names.Cluster].configure(request.Names))
	case protocol.SetLocalNames:
		reply(conn, h.names[names.Local].configure(request.Names))
	case protocol.SetIngress:
		reply(conn, h.ingress.configure(request.Ingress, nil))
	case protocol.IngressFailures:
		var status protocol.Status
		h.ingress.with(func(server *ingress.Server) { status.IngressFailures = server.Failures() })
		// A caller that has gone needs no answer.
		_ = protocol.Send(conn, protocol.Reply{Status: status})
	case protocol.HandOver:
		h.handOver(conn)
	case protocol.Quit:
		h.log.Info("quitting, as the node is being reset")
		h.resign()
		reply(conn, errors.Join(h.names.start(nil, nil), h.ingress.configure(routing.Settings{}, nil)))
		h.exit(errReset)
	default:
		reply(conn, fmt.Errorf("version %s does not know the request %q", h.status.Version, request.Verb))
	}
}

// reply reports whether the caller is still there. One whose log has passed to a successor gets none, and so asks again.
func reply(conn protocol.Conn, failure error) bool {
	var message protocol.Reply
	if failure != nil {
		message.Error = failure.Error()
	}
	return !errors.Is(failure, logs.ErrClosed) && protocol.Send(conn, message) == nil
}

// ended is closed when the caller has hung up.
func ended(conn protocol.Conn) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		conn.AwaitEnd()
		close(done)
	}()
	return done
}

// greet replies at once, and again when the helper is leaving.
func (h *helper) greet(conn protocol.Conn) {
	status := h.status
	status.Logs = h.keeper.Count()
	status.AnswersDNS = h.names.answers()
	status.ServesHTTP = len(h.ingress.sockets()) > 0
	h.greeted.Add(1)
	defer h.greeted.Add(-1)
	status.Leaving = mailbox.IsClosed(h.leaving)
	for leaving, hungUp := h.leaving, ended(conn); protocol.Send(conn, protocol.Reply{Status: status}) == nil; {
		select {
		case <-leaving:
			status.Leaving, leaving = true, nil
		case <-hungUp:
			return
		case <-h.resigned:
			return
		}
	}
}

func (h *helper) serveLog(conn protocol.Conn, request protocol.Request, files []*os.File) {
	kept, err := h.keep(request.Log, files)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		// It has been finished.
		reply(conn, nil)
	case err != nil || request.Verb == protocol.Keep:
		reply(conn, err)
	case request.Verb == protocol.Finish:
		reply(conn, kept.Finish())
	default:
		follow(conn, kept)
	}
}

func (h *helper) keep(log logs.Log, files []*os.File) (*logs.Kept, error) {
	if len(files) == 0 {
		return nil, errors.New("the request lacks the log's folder")
	}
	defer protocol.CloseFiles(files[:1])
	folder, err := log.OpenFrom(files[0])
	if err != nil {
		protocol.CloseFiles(files[1:])
		return nil, err
	}
	return h.keeper.Keep(folder, files[1:])
}

func follow(conn protocol.Conn, kept *logs.Kept) {
	// What is stored is worth showing even if the newest output cannot be.
	if errors.Is(kept.CatchUp(), logs.ErrClosed) {
		return
	}
	for hungUp := ended(conn); ; {
		grown := kept.Grown()
		if !reply(conn, nil) {
			return
		}
		select {
		case <-grown:
		case <-kept.Done():
			return
		case <-hungUp:
			return
		}
	}
}

func (h *helper) handOver(conn protocol.Conn) {
	defer h.exit(nil)
	h.log.Info("handing over to a new helper")
	h.resign()
	if protocol.Send(conn, protocol.Reply{}, append(h.names.sockets(), h.ingress.sockets()...)...) == nil {
		conn.AwaitEnd()
	}
}
