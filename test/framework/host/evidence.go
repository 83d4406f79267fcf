package host

import (
	"bufio"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Evidence is the workloads' own record of what happened to them.
//
// An event is "NAME WHAT": "web start", "web SIGTERM", "web.preStop done". "NAME gone" is the end of a process.
type Evidence struct {
	host *Host
	// Dir must be mounted at /evidence in a container that runs the workload.
	Dir string

	mu     sync.Mutex
	events []Event
	conns  map[string]net.Conn
	// added is closed and replaced at each event.
	added chan struct{}
}

// Event is one line of the record.
type Event struct {
	Name, What string
	At         time.Time
	// PID is the process's ID on the test's own host.
	PID int
}

func (e Event) text() string { return e.Name + " " + e.What }

func newEvidence(h *Host) *Evidence {
	e := &Evidence{host: h, Dir: filepath.Join(h.Dir, "evidence"), conns: map[string]net.Conn{}, added: make(chan struct{})}
	h.Must(os.Mkdir(e.Dir, 0o777))
	listener, err := net.Listen("unix", filepath.Join(e.Dir, "events.sock"))
	h.Must(err)
	h.Run("chmod", "-R", "777", e.Dir)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go e.listenTo(conn)
		}
	}()
	h.T.Cleanup(func() {
		if h.T.Failed() && !h.Terse {
			e.mu.Lock()
			defer e.mu.Unlock()
			var lines strings.Builder
			for _, event := range e.events[max(0, len(e.events)-80):] {
				fmt.Fprintln(&lines, event.At.UTC().Format("15:04:05.000"), event.text())
			}
			h.T.Logf("evidence:\n%s", lines.String())
		}
	})
	return e
}

func (e *Evidence) listenTo(conn net.Conn) {
	var name, what string
	pid := peerPID(conn)
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		var nanoseconds int64
		if _, err := fmt.Sscan(lines.Text(), &name, &nanoseconds, &what); err == nil {
			e.add(Event{name, what, time.Unix(0, nanoseconds), pid}, conn)
		}
	}
	e.add(Event{name, "gone", time.Now(), pid}, nil)
	_ = conn.Close()
}

func peerPID(conn net.Conn) (pid int) {
	if raw, err := conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil {
				pid = int(peer.Pid)
			}
		})
	}
	return pid
}

// All returns the record so far.
func (e *Evidence) All() []Event {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.events)
}

func (e *Evidence) add(event Event, conn net.Conn) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if conn != nil {
		e.conns[event.Name] = conn
	}
	e.events = append(e.events, event)
	close(e.added)
	e.added = make(chan struct{})
}

func (e *Evidence) find(text string) (times []time.Time, added <-chan struct{}) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, event := range e.events {
		if event.text() == text {
			times = append(times, event.At)
		}
	}
	return times, e.added
}

// Await waits for an event and returns its time.
func (e *Evidence) Await(text string) time.Time {
	e.host.T.Helper()
	return e.AwaitNth(text, 1)
}

// AwaitNth waits until an event has happened n times, and returns the time of the nth.
func (e *Evidence) AwaitNth(text string, n int) time.Time {
	e.host.T.Helper()
	for timeout := time.After(waitTimeout); ; {
		times, added := e.find(text)
		if len(times) >= n {
			return times[n-1]
		}
		select {
		case <-added:
		case <-timeout:
			e.host.T.Fatalf("%q happened %d times, want %d", text, len(times), n)
		}
	}
}

// Count says how often an event has happened so far.
func (e *Evidence) Count(text string) int {
	times, _ := e.find(text)
	return len(times)
}

// Expect fails the test unless each event has happened exactly n times so far.
func (e *Evidence) Expect(n int, texts ...string) {
	e.host.T.Helper()
	for _, text := range texts {
		Equal(e.host, "count of "+text, e.Count(text), n)
	}
}

// awaitAlive returns how many processes of the name have gone. A restarted container is reported as running before its workload listens.
func (e *Evidence) awaitAlive(name string) (deaths int) {
	e.host.T.Helper()
	deaths = e.Count(name + " gone")
	e.AwaitNth(name+" start", deaths+1)
	return deaths
}

// Open lets the newest gated task of that name finish.
func (e *Evidence) Open(name string) {
	e.host.T.Helper()
	e.awaitAlive(name)
	e.mu.Lock()
	conn := e.conns[name]
	e.mu.Unlock()
	_, err := conn.Write([]byte("\n"))
	e.host.Must(err)
}

// Try calls a route of a running workload, from inside its container.
func (e *Evidence) Try(name, route, arg string) (string, error) {
	return get(unixClient(filepath.Join(e.Dir, name+".sock")), "http://workload/"+route+"?arg="+url.QueryEscape(arg))
}

// Ask is Try for a call that must succeed. It waits until the workload runs.
func (e *Evidence) Ask(name, route, arg string) string {
	e.host.T.Helper()
	e.awaitAlive(name)
	answer, err := e.Try(name, route, arg)
	e.host.Must(err)
	return answer
}

// Exit makes a running workload exit, and returns when it has.
func (e *Evidence) Exit(name string, code int) time.Time {
	e.host.T.Helper()
	deaths := e.awaitAlive(name)
	// The answer never comes.
	_, _ = e.Try(name, "exit", fmt.Sprint(code))
	return e.AwaitNth(name+" gone", deaths+1)
}

// Undisturbed fails the test unless each workload has started once and was never signalled.
func (e *Evidence) Undisturbed(names ...string) {
	e.host.T.Helper()
	for _, name := range names {
		e.Expect(1, name+" start")
		e.Expect(0, name+" SIGTERM", name+" gone")
	}
}
