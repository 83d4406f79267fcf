package kubeletapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	"k8s.io/cri-streaming/pkg/streaming/portforward"

	"berth/internal/agent/host/nsthread"
	"berth/internal/agent/podaccess"
)

func (s Server) servePortForward(w http.ResponseWriter, r *http.Request, pod *v1.Pod) error {
	options, err := portforward.NewV4Options(r)
	if err != nil {
		return fmt.Errorf("reading the ports to forward: %w", err)
	}
	w, r, cancel := untilHangUp(w, r)
	defer cancel()
	target := forwarder{pods: s.Pods, pod: pod, session: r.Context()}
	portforward.ServePortForward(w, r, target, pod.Name, string(pod.UID), options, streamIdleTimeout, streamCreationTimeout, portforward.SupportedProtocols)
	return nil
}

type forwarder struct {
	pods podaccess.Pods
	pod  *v1.Pod
	// session ends with the caller's connection. The context that the library passes does not.
	session context.Context
}

// PortForward carries one connection, until the pod's side has no more to say.
func (f forwarder) PortForward(_ context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
	conn, err := f.dial(uint16(port))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(f.session, func() { _ = conn.Close() })()
	go func() {
		// The pod may still answer after the caller has finished writing.
		_, _ = io.Copy(conn, stream)
		_ = conn.CloseWrite()
	}()
	// An error would end all of kubectl's connections, and a reset concerns only this one.
	_, _ = io.Copy(stream, conn)
	return nil
}

// dial connects inside the pod's namespace, so that it also reaches a server which listens on localhost.
func (f forwarder) dial(port uint16) (conn *net.TCPConn, err error) {
	observed, err := f.pods.Inspect(f.session, f.pod.UID)
	if err != nil {
		return nil, err
	}
	sandbox := observed.Sandbox
	if sandbox == nil || !sandbox.Ready {
		return nil, fmt.Errorf("the pod has no network: %s", f.pods.Why(f.pod))
	}
	err = nsthread.Run(func() error {
		if !sandbox.Labels.HostNetwork {
			if err := enterNetwork(sandbox.NetNS); err != nil {
				return err
			}
		}
		var failures error
		for _, loopback := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
			conn, err = (&net.Dialer{Timeout: 10 * time.Second}).DialTCP(f.session, "tcp", netip.AddrPort{}, netip.AddrPortFrom(loopback, port))
			failures = errors.Join(failures, err)
			if err == nil {
				return nil
			}
		}
		return failures
	})
	if err != nil {
		return conn, fmt.Errorf("connecting to the pod: %w", err)
	}
	return conn, nil
}

func enterNetwork(path string) error {
	namespace, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("opening the pod's network namespace: %w", err)
	}
	return errors.Join(unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET), namespace.Close())
}
