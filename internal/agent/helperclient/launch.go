package helperclient

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"berth/internal/agent/host/node"
	"berth/internal/agent/systemd"
	"berth/internal/backoff"
	"berth/internal/helper/protocol"
)

// maxOutput is how much of what a helper has printed is passed on.
const maxOutput = 4 << 10

var errNotStarted = fmt.Errorf("the helper has not started within %s", callTimeout)

// unitProperties keep the helper up for as long as pods run. It drops the capabilities once it has opened its files.
func unitProperties() []string {
	return []string{
		"Description=Berth helper, for cluster DNS, Ingresses and the output of containers",
		"SyslogIdentifier=" + ProgramName,
		// Units stop in the reverse order, so the pods have their names until they have stopped.
		"Before=berth-shutdown.service",
		"After=network.target remote-fs.target",
		"Restart=always",
		"RestartSec=100ms",
		"StartLimitIntervalSec=0",
		// It exits so when it has been replaced or reset.
		"RestartPreventExitStatus=0",
		"OOMScoreAdjust=-999",
		"CapabilityBoundingSet=CAP_SETUID CAP_SETGID CAP_DAC_READ_SEARCH CAP_SYS_PTRACE",
		"NoNewPrivileges=yes",
		"RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6",
		"RestrictNamespaces=yes",
		"SystemCallFilter=@system-service",
		"SystemCallErrorNumber=EPERM",
		"MemoryDenyWriteExecute=yes",
		"LockPersonality=yes",
	}
}

// launch starts a helper, and returns once one answers that is the awaited one. leaving is the process ID of one that has asked for it, or 0.
func (c *Client) launch(ctx context.Context, leaving int, awaited func(protocol.Status) bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, errNotStarted)
	defer cancel()
	ctx, failed := context.WithCancelCause(ctx)
	defer failed(nil)
	build, err := protocol.Build(c.options.Program)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.folderCreated = false
	err = c.createFolder()
	c.mu.Unlock()
	if err != nil {
		return err
	}
	// A helper and its successor run side by side for a moment, so each build has a unit of its own, and so has each successor within one.
	unit := systemd.Unit(ProgramName + "-" + shortHash(fmt.Sprint(c.folder, build, leaving)) + ".service")
	asUnit := c.startUnit(ctx, unit)
	if !asUnit {
		if err := c.startProcess(failed); err != nil {
			return err
		}
	}
	for attempts := 1; backoff.Wait(ctx, retryPolicy().Delay(attempts)) == nil; attempts++ {
		if status, err := c.status(ctx); err == nil && awaited(status) {
			return nil
		}
	}
	if asUnit && errors.Is(context.Cause(ctx), errNotStarted) {
		// systemd would start it ten times a second for ever. A unit that will not stop is tried again like any other.
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		defer cancel()
		_ = unit.Stop(stopping)
	}
	return fmt.Errorf("%w; see journalctl -t %s, or %s", context.Cause(ctx), ProgramName, c.folder.Output())
}

// startUnit reports whether systemd runs the helper. Only then is it outside the agent's own unit, and restarted while the agent is away.
func (c *Client) startUnit(ctx context.Context, unit systemd.Unit) bool {
	if !node.UsesSystemd() {
		return false
	}
	err := unit.Run(ctx, unitProperties(), c.options.Program, string(c.folder))
	// One that exists is being restarted.
	if err != nil && !unit.Exists(ctx) {
		c.options.Log.Warn("systemd does not run the helper, so the agent starts it itself", "error", err)
		return false
	}
	return true
}

// startProcess gives the helper a session of its own and nothing of the agent's, not even its output, which may be a pipe.
func (c *Client) startProcess(failed func(error)) error {
	if text := c.lastOutput(); strings.Contains(text, "level=ERROR") || strings.Contains(text, "goroutine ") {
		c.options.Log.Warn("the last helper has failed", "output", text)
	}
	output, err := os.OpenFile(c.folder.Output(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("opening the helper's output: %w", err)
	}
	defer func() { _ = output.Close() }()
	command := exec.Command(c.options.Program, string(c.folder))
	command.Dir = "/"
	command.Env = []string{}
	command.Stdout, command.Stderr = output, output
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := command.Start(); err != nil {
		return fmt.Errorf("starting the helper: %w", err)
	}
	reap(command.Process, func(state *os.ProcessState) {
		var reason error = &exec.ExitError{ProcessState: state}
		if state.Success() {
			reason = errEnded
		}
		failed(fmt.Errorf("the helper has exited: %w", reason))
	})
	return nil
}

// reapInherited is for an agent that has replaced its own program, as on a join. It is still the helper's parent.
func (c *Client) reapInherited() {
	if pid := c.folder.Holder(); pid > 0 {
		// This never fails on Linux.
		process, _ := os.FindProcess(pid)
		reap(process, func(*os.ProcessState) {})
	}
}

// reap keeps a helper from staying as a zombie. It does nothing about one that is another's child.
func reap(process *os.Process, exited func(*os.ProcessState)) {
	go func() {
		state, err := process.Wait()
		if err != nil {
			_ = process.Release()
			return
		}
		exited(state)
	}()
}

func (c *Client) lastOutput() string {
	// A missing file has nothing to tell.
	text, _ := os.ReadFile(c.folder.Output())
	if start := strings.Index(string(text), "panic: "); start >= 0 {
		return string(text[start:min(start+maxOutput, len(text))])
	}
	return string(text[max(len(text)-maxOutput, 0):])
}
