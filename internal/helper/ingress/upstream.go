package ingress

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"berth/internal/helper/routing"
	"berth/internal/helper/sockets"
)

const (
	// dialTimeout allows for one lost packet.
	dialTimeout = 2 * time.Second
	// backendIdleTimeout is below the 5 s after which Node.js, Apache and uvicorn close a connection, perhaps under a request.
	backendIdleTimeout = 4 * time.Second
	// lostAfter is how long a backend may leave what it was sent unacknowledged or unread.
	lostAfter            = 5 * time.Minute
	maxIdlePerEndpoint   = 256
	maxIdle              = 1024
	maxAnswerHeaderBytes = 256 << 10
	bufferBytes          = 32 << 10
)

// upstream has the connections to the backends.
type upstream struct {
	dialer     *net.Dialer
	plain, h2c *http.Transport
	buffers    *buffers
	silence    *log.Logger
}

func newUpstream() *upstream {
	dialer := &net.Dialer{Timeout: dialTimeout, Control: func(_, _ string, raw syscall.RawConn) error {
		return sockets.ControlRaw(raw, func(fd int) error {
			return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(lostAfter.Milliseconds()))
		})
	}}
	u := &upstream{dialer: dialer, buffers: &buffers{}, silence: log.New(io.Discard, "", 0)}
	u.plain = &http.Transport{
		DialContext:            dialer.DialContext,
		DisableCompression:     true,
		IdleConnTimeout:        backendIdleTimeout,
		MaxIdleConns:           maxIdle,
		MaxIdleConnsPerHost:    maxIdlePerEndpoint,
		MaxResponseHeaderBytes: maxAnswerHeaderBytes,
		ExpectContinueTimeout:  time.Second,
		TLSHandshakeTimeout:    headerTimeout,
		// No authority signs for a pod's address. An annotation that asks for a check refuses the Ingress.
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true},
		ForceAttemptHTTP2: true,
	}
	u.h2c = u.plain.Clone()
	u.h2c.Protocols = &http.Protocols{}
	u.h2c.Protocols.SetUnencryptedHTTP2(true)
	return u
}

//nolint:wrapcheck // The caller tells the errors apart, and shows none.
func (u *upstream) roundTrip(request *http.Request, protocol routing.Protocol) (*http.Response, error) {
	if protocol == routing.H2C && request.Header["Upgrade"] == nil {
		return u.h2c.RoundTrip(request)
	}
	return u.plain.RoundTrip(request)
}

// buffers implements httputil.BufferPool.
type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, kept := b.pool.Get().(*[bufferBytes]byte); kept {
		return buffer[:]
	}
	return make([]byte, bufferBytes)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferBytes]byte)(buffer)) }
