package host

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"berth/internal/agent/host/nsthread"
)

// The two ends of the link that Outside makes.
const (
	NodeIP    = "192.0.2.1"
	OutsideIP = "192.0.2.2"
)

func dial(socket string) error {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return fmt.Errorf("connecting to the daemon: %w", err)
	}
	if err := conn.Close(); err != nil {
		return fmt.Errorf("closing the connection: %w", err)
	}
	return nil
}

func clientWith(dial func(ctx context.Context, network, address string) (net.Conn, error)) *http.Client {
	return &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
}

func unixClient(socket string) *http.Client {
	return clientWith(func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", socket)
	})
}

// Get returns the body of a URL on the host. A status other than 200 is also an error.
func Get(url string) (string, error) {
	return get(clientWith((&net.Dialer{Timeout: 2 * time.Second}).DialContext), url)
}

func get(client *http.Client, url string) (string, error) {
	response, err := client.Get(url)
	if err != nil {
		return "", fmt.Errorf("sending the request: %w", err)
	}
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), errors.Join(err, response.Body.Close())
}

// Serve serves HTTP on the host's loopback until the test ends, and returns HOST:PORT.
func (h *Host) Serve(handler http.Handler) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	h.Must(err)
	h.serve(listener, handler)
	return listener.Addr().String()
}

// ServeTLS serves HTTPS on one of the host's addresses, and returns HOST:PORT and the self-signed certificate.
func (h *Host) ServeTLS(ip string, handler http.Handler) (address string, certificate []byte) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	h.Must(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, IPAddresses: []net.IP{net.ParseIP(ip)}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, err = x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	h.Must(err)
	listener, err := tls.Listen("tcp", ip+":0", &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}})
	h.Must(err)
	h.serve(listener, handler)
	return listener.Addr().String(), certificate
}

func (h *Host) serve(listener net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(listener) }()
	h.T.Cleanup(func() { _ = server.Close() })
}

// Outside is another machine, which has no route to any pod. It is the host's default gateway.
type Outside struct{}

// Outside makes that machine. Its port 80 answers with the caller's address.
func (h *Host) Outside() Outside {
	h.Shell(`ip netns add outside
		ip link add uplink mtu 1400 type veth peer name eth0 mtu 1400 netns outside
		ip addr add "$1/24" dev uplink
		ip link set uplink up
		ip -n outside addr add "$2/24" dev eth0
		ip -n outside link set eth0 up
		ip route add default via "$2"`, NodeIP, OutsideIP)
	var listener net.Listener
	h.Must(Outside{}.InNetwork(func() (err error) {
		listener, err = net.Listen("tcp4", OutsideIP+":80")
		if err != nil {
			return fmt.Errorf("listening on the outside machine: %w", err)
		}
		return nil
	}))
	h.serve(listener, http.HandlerFunc(tellPeer))
	return Outside{}
}

// Get fetches a URL from the other machine.
func (o Outside) Get(url string) (string, error) { return GetFrom(o.InNetwork, url) }

// InNetwork runs work so that the sockets which it opens are the other machine's.
func (Outside) InNetwork(work func() error) error { return inNetwork("/run/netns/outside", work) }

// Get fetches a URL from this machine, which may be one of AddNode.
func (h *Host) Get(url string) (string, error) { return GetFrom(h.InNetwork, url) }

// GetFrom connects within enter.
func GetFrom(enter func(func() error) error, url string) (string, error) {
	return get(clientWith(func(_ context.Context, network, address string) (conn net.Conn, err error) {
		err = enter(func() (err error) {
			conn, err = net.DialTimeout(network, address, 2*time.Second)
			if err != nil {
				return fmt.Errorf("connecting: %w", err)
			}
			return nil
		})
		return conn, err
	}), url)
}

// InNetwork runs work so that the sockets which it opens are this machine's.
func (h *Host) InNetwork(work func() error) error {
	if h.holder == 0 {
		return work()
	}
	return inNetwork(fmt.Sprintf("/proc/%d/ns/net", h.holder), work)
}

func inNetwork(path string, work func() error) error {
	namespace, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("opening the network namespace: %w", err)
	}
	defer func() { _ = namespace.Close() }()
	return nsthread.Run(func() error {
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("entering the network namespace: %w", err)
		}
		return work()
	})
}

// ServePeer answers with the caller's address, on one of the host's own. It returns the URL.
func (h *Host) ServePeer(ip string) string {
	var listener net.Listener
	h.Must(h.InNetwork(func() (err error) {
		listener, err = net.Listen("tcp4", ip+":0")
		if err != nil {
			return fmt.Errorf("listening for peers: %w", err)
		}
		return nil
	}))
	h.serve(listener, http.HandlerFunc(tellPeer))
	return "http://" + listener.Addr().String()
}

func tellPeer(w http.ResponseWriter, r *http.Request) {
	peer, _, _ := net.SplitHostPort(r.RemoteAddr)
	_, _ = io.WriteString(w, peer)
}
