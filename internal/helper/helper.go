// Package helper is berth-helper, the one process of a node that carries what running pods depend on: their names, their output and the Ingress.
// It outlives the agent, which tells it what to do.
package helper

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"berth/internal/backoff"
	"berth/internal/cli/version"
	"berth/internal/helper/ingress"
	"berth/internal/helper/logs"
	"berth/internal/helper/names"
	"berth/internal/helper/protocol"
)

// drainTimeout is more than a question to three silent name servers takes, or an idle connection lasts.
const drainTimeout = 10 * time.Second

// ingressDrainTimeout is how long a replaced helper keeps the connections that it has, such as WebSockets.
const ingressDrainTimeout = time.Hour

var errReset = errors.New("the node is being reset")

type helper struct {
	log    *slog.Logger
	status protocol.Status
	// lock and listener make this helper the one in charge.
	lock     *os.File
	listener *net.UnixListener
	keeper   *logs.Keeper
	names    nameServices
	ingress  *ingressService
	// resign lets go of all but DNS and the Ingress, and closes resigned.
	resign   func()
	resigned chan struct{}
	// leaving is closed by SIGTERM. greeted counts the callers that will hear of it.
	leaving chan struct{}
	greeted atomic.Int32
	// exit ends Run, with errReset at once.
	exit context.CancelCauseFunc
}

// Run takes over from any helper in the folder, and works until it is replaced or told to quit.
// It needs root only to open what is in the folder, and reads nothing that a pod has sent before it has dropped that.
func Run(folder protocol.Folder, log *slog.Logger) error {
	root, err := os.OpenRoot(string(folder))
	if errors.Is(err, fs.ErrNotExist) {
		log.Info("nothing to do, as the node has been reset", "folder", folder)
		return nil
	}
	if err != nil {
		return fmt.Errorf("opening the helper's folder: %w", err)
	}
	running, exit := context.WithCancelCause(context.Background())
	defer exit(nil)
	h := &helper{
		log:      log,
		status:   protocol.Status{Version: version.String()},
		names:    newNameServices(root),
		ingress:  &ingressService{folder: root},
		resigned: make(chan struct{}),
		leaving:  make(chan struct{}),
		exit:     exit,
	}
	h.status.Build, err = protocol.Build("/proc/self/exe")
	if err != nil {
		return err
	}
	// From the take-over on, dying at once would lose what waits in the sockets.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	if err := h.start(running, folder); err != nil {
		return err
	}
	log.Info("helper started", "version", h.status.Version, "logs", h.keeper.Count(), "dns", h.names.answers())
	alive := h.leaveOnSIGTERM(signals)
	go h.accept()
	for _, service := range h.names {
		go keepTrying(running, service.retry)
	}
	go keepTrying(running, h.ingress.retry)
	<-running.Done()

	draining, cancel := context.WithTimeout(alive, drainTimeout)
	defer cancel()
	var stopping sync.WaitGroup
	for _, service := range h.names {
		stopping.Go(func() { service.stop(draining) })
	}
	if !errors.Is(context.Cause(running), errReset) {
		lingering, cancel := context.WithTimeout(alive, ingressDrainTimeout)
		defer cancel()
		h.ingress.with(func(server *ingress.Server) { server.Drain(lingering) })
	}
	stopping.Wait()
	return nil
}

// keepTrying is for a port that is still held at the start, as by a predecessor that is finishing its work.
func keepTrying(ctx context.Context, listen func() error) {
	retry := backoff.Policy{Start: 50 * time.Millisecond, Max: time.Second}
	for failures := 1; backoff.Wait(ctx, retry.Delay(failures)) == nil; failures++ {
		if listen() == nil {
			return
		}
	}
}

func (h *helper) start(ctx context.Context, folder protocol.Folder) error {
	// The predecessor serves its sockets until this ends.
	ctx, dismiss := context.WithTimeout(ctx, takeOverTimeout)
	defer dismiss()
	lock, sockets, err := takeOver(ctx, folder)
	if err != nil {
		return err
	}
	defer protocol.CloseFiles(sockets)
	h.lock = lock
	// What the agent changes after this, it sends again when it has connected.
	h.listener, err = listen(folder)
	if err != nil {
		return err
	}
	settings := map[names.View]names.Settings{}
	for _, view := range names.Views() {
		settings[view], _, err = folder.NameSettings(view).Load()
		if err != nil {
			h.log.Warn("cannot answer DNS until the agent is back", "error", err)
		}
	}
	ingressSettings, _, err := folder.IngressSettings().Load()
	if err != nil {
		h.log.Warn("cannot serve Ingresses until the agent is back", "error", err)
	}
	opened, err := h.openLogs(folder)
	if err != nil {
		return err
	}

	if err := dropRights(); err != nil {
		return err
	}
	if err := h.names.start(sockets, settings); err != nil {
		h.log.Warn("cannot answer DNS", "error", err)
	}
	if err := h.ingress.configure(ingressSettings, sockets); err != nil {
		h.log.Warn("cannot serve Ingresses", "error", err)
	}
	h.keeper, err = logs.NewKeeper(h.log)
	if err != nil {
		return err
	}
	for _, log := range opened {
		if _, err := h.keeper.Keep(log.folder, log.pipes); err != nil && !errors.Is(err, fs.ErrNotExist) {
			h.log.Warn("cannot keep a container's output", "path", log.folder.Path, "error", err)
		}
	}
	h.resign = sync.OnceFunc(func() {
		// Neither has anything to flush.
		_ = h.listener.Close()
		h.keeper.Close()
		_ = h.lock.Close()
		close(h.resigned)
	})
	return nil
}

type openLog struct {
	folder logs.Folder
	pipes  []*os.File
}

func (h *helper) openLogs(folder protocol.Folder) (opened []openLog, err error) {
	all, err := folder.Logs()
	for _, log := range all {
		logFolder, err := log.Open()
		if err == nil {
			opened = append(opened, openLog{folder: logFolder, pipes: log.OpenPipes()})
		} else if !errors.Is(err, fs.ErrNotExist) {
			h.log.Warn("cannot keep a container's output", "path", log.Path, "error", err)
		}
	}
	return opened, err
}
