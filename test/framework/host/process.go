package host

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Process is a program that a test has started in the background.
type Process struct {
	host    *Host
	command *exec.Cmd
	program string
	logPath string
	exited  chan struct{}
	// expectedPanic is nil unless ExpectPanic was called.
	expectedPanic *expectedPanic
}

// Start runs a program until it is stopped or the test ends. A failed test shows the end of its output.
func (h *Host) Start(program string, args ...string) *Process {
	h.T.Helper()
	log, err := os.CreateTemp(h.Dir, filepath.Base(program)+"-*.log")
	h.Must(err)
	p := &Process{host: h, command: h.command(context.Background(), program, args), program: filepath.Base(program), logPath: log.Name(), exited: make(chan struct{})}
	p.command.Stdout, p.command.Stderr = log, log
	p.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	h.Must(p.command.Start())
	h.Must(log.Close())
	go func() {
		// ExitCode reports the outcome.
		_ = p.command.Wait()
		close(p.exited)
	}()
	h.T.Cleanup(func() {
		p.Stop(syscall.SIGKILL)
		output := p.Output()
		// Even a terse host shows this, as its logs are gone by the time that anyone reads the failure.
		for _, crash := range findCrashes(output, p.expectedPanic) {
			h.T.Errorf("%s crashed or raced on %s:\n%s", program, h.Name, crash)
		}
		if h.T.Failed() && !h.Terse {
			h.T.Logf("output of %s on %s:\n%s", program, h.Name, output[max(0, len(output)-p.shownOutput()):])
		}
	})
	return p
}

func (p *Process) shownOutput() int {
	if p.program == "containerd" || p.program == "dockerd" {
		return 1200
	}
	return 8000
}

// Stop signals the process and returns its exit code.
func (p *Process) Stop(signal syscall.Signal) int {
	// A process that has exited cannot be signalled, and need not be.
	_ = p.command.Process.Signal(signal)
	return p.Wait()
}

// PID is the ID on the test's own host.
func (p *Process) PID() int { return p.command.Process.Pid }

// Signal sends a signal that need not end the process.
func (p *Process) Signal(signal syscall.Signal) { p.host.Must(p.command.Process.Signal(signal)) }

// Interrupt does what Ctrl-C does in a terminal: it signals the whole process group.
func (p *Process) Interrupt() {
	p.host.Must(syscall.Kill(-p.command.Process.Pid, syscall.SIGINT))
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait returns the exit code.
func (p *Process) Wait() int {
	<-p.exited
	return p.command.ProcessState.ExitCode()
}

// Output is all that the process has printed so far.
func (p *Process) Output() string {
	output, err := os.ReadFile(p.logPath)
	p.host.Must(err)
	return string(output)
}

// Try runs a program to its end, and returns what it printed.
func (h *Host) Try(program string, args ...string) (string, error) {
	return runToEnd(h.command(h.T.Context(), program, args))
}

// runToEnd returns what a command printed, even if it failed.
func runToEnd(command *exec.Cmd) (string, error) {
	output, err := command.CombinedOutput()
	printed := strings.TrimSpace(string(output))
	if err != nil {
		return printed, fmt.Errorf("running %s: %w", filepath.Base(command.Path), err)
	}
	return printed, nil
}

// Run is Try for a program that must succeed.
func (h *Host) Run(program string, args ...string) string {
	h.T.Helper()
	output, err := h.Try(program, args...)
	if err != nil {
		h.T.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, output)
	}
	return output
}

// Shell runs a script that must succeed at every line. The arguments are $1, $2 and so on.
func (h *Host) Shell(script string, args ...string) string {
	h.T.Helper()
	return h.Run("sh", append([]string{"-ec", script, "sh"}, args...)...)
}
