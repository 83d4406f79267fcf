package ingress

import (
	"bufio"
	"errors"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

const noLimit = math.MaxInt64

// backendConn is a connection of forwardDirectly's.
type backendConn struct {
	conn    net.Conn
	limited io.LimitedReader
	reader  *bufio.Reader
	writer  *bufio.Writer
	home    *idleConns
	// unwatch keeps the end of its request from closing it. It returns false if that is too late.
	unwatch   func() bool
	idleSince time.Time
}

func newBackendConn(conn net.Conn, home *idleConns) *backendConn {
	c := &backendConn{conn: conn, limited: io.LimitedReader{R: conn}, writer: bufio.NewWriter(conn), home: home}
	c.reader = bufio.NewReader(&c.limited)
	return c
}

// close has nothing to report, as no request is left to fail.
func (c *backendConn) close() { _ = c.conn.Close() }

func (c *backendConn) hasAnswered() bool { return c.limited.N != maxAnswerHeaderBytes }

// release ends a request's use of the connection.
func (c *backendConn) release(reusable bool) {
	if !c.unwatch() || !reusable || c.reader.Buffered() > 0 || !c.home.put(c) {
		c.close()
	}
}

// isSilent reports whether the backend has neither closed the connection nor sent what nobody asked for, which the next client would get.
func (c *backendConn) isSilent() (silent bool) {
	raw, err := c.conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		var one [1]byte
		_, err := syscall.Read(int(fd), one[:])
		silent = errors.Is(err, syscall.EAGAIN)
	})
	return err == nil && silent
}

// idleConns are an endpoint's, the oldest first.
type idleConns struct {
	mu    sync.Mutex
	conns []*backendConn
	// expiring is set while a timer runs.
	expiring bool
}

// take returns nil if there is none.
func (i *idleConns) take() *backendConn {
	for {
		i.mu.Lock()
		if len(i.conns) == 0 {
			i.mu.Unlock()
			return nil
		}
		last := len(i.conns) - 1
		conn := i.conns[last]
		i.conns = slices.Delete(i.conns, last, last+1)
		i.mu.Unlock()
		if conn.isSilent() {
			return conn
		}
		conn.close()
	}
}

func (i *idleConns) put(conn *backendConn) (kept bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if len(i.conns) >= maxIdlePerEndpoint {
		return false
	}
	conn.idleSince = time.Now()
	i.conns = append(i.conns, conn)
	if !i.expiring {
		i.expiring = true
		time.AfterFunc(backendIdleTimeout, i.expire)
	}
	return true
}

func (i *idleConns) expire() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.conns = slices.DeleteFunc(i.conns, func(conn *backendConn) bool {
		expired := time.Since(conn.idleSince) >= backendIdleTimeout
		if expired {
			conn.close()
		}
		return expired
	})
	i.expiring = len(i.conns) > 0
	if i.expiring {
		time.AfterFunc(max(backendIdleTimeout-time.Since(i.conns[0].idleSince), backendIdleTimeout/16), i.expire)
	}
}
