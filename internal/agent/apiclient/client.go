// Package apiclient is the agent's way to an API server. It knows only the few kinds that a node needs,
// as client-go's full clientset would add much to the agent's memory.
package apiclient

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"berth/internal/cli/version"
)

// idleTimeout is how long a connection may be quiet before it is pinged, and how long the answer may take.
const idleTimeout = 5 * time.Second

// Client is safe for concurrent use.
type Client struct {
	kubeconfig string
	// fixed, if it is set, takes the place of that file.
	fixed   *rest.Config
	servers servers

	mu      sync.Mutex
	current *connection
	choice  *choice
	// reloaded is nil while nobody waits for a Reload.
	reloaded chan struct{}
}

type connection struct {
	config   *rest.Config
	failover *failover
	rest     *rest.RESTClient
	// written is the kubeconfig's time of change from before it was read.
	written time.Time
}

// New reads nothing yet: a kubeconfig that is missing or broken fails each call until it is fixed.
func New(kubeconfig string) *Client { return &Client{kubeconfig: kubeconfig} }

// Kubeconfig is the path that the client was made from.
func (c *Client) Kubeconfig() string { return c.kubeconfig }

// Reload has later calls read the kubeconfig and its certificates again. Open watches go on.
func (c *Client) Reload() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil {
		c.current.failover.transport.CloseIdleConnections()
	}
	c.current = nil
	if c.reloaded != nil {
		close(c.reloaded)
		c.reloaded = nil
	}
}

// Reloaded is closed by the next Reload.
func (c *Client) Reloaded() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reloaded == nil {
		c.reloaded = make(chan struct{})
	}
	return c.reloaded
}

// Authorities are the CAs that the kubeconfig trusts.
func (c *Client) Authorities() (*x509.CertPool, error) {
	conn, err := c.connect()
	if err != nil {
		return nil, err
	}
	// The machine's own roots may vouch for a server, but never for a caller.
	if config := conn.failover.transport.TLSClientConfig; config != nil && config.RootCAs != nil {
		return config.RootCAs, nil
	}
	return x509.NewCertPool(), nil
}

// CertificateFile is the client certificate that the kubeconfig names, or "" if it names no file.
func (c *Client) CertificateFile() (string, error) {
	conn, err := c.connect()
	if err != nil {
		return "", err
	}
	return conn.config.CertFile, nil
}

func (c *Client) connect() (_ *connection, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil {
		c.current, err = c.open()
		if err != nil {
			return nil, fmt.Errorf("cannot use the kubeconfig %s: %w; fix it, or run berth-agent join", c.kubeconfig, err)
		}
	}
	return c.current, nil
}

func (c *Client) outdated() bool {
	info, err := os.Stat(c.kubeconfig)
	c.mu.Lock()
	defer c.mu.Unlock()
	return err == nil && c.current != nil && !info.ModTime().Equal(c.current.written)
}

// checked passes an error on. The next call looks for newer credentials after a refusal of them,
// and after any failure if the kubeconfig has changed, as it may now name another server or CA.
func (c *Client) checked(err error) error {
	if err != nil && c.outdated() {
		c.Reload()
	}
	if apierrors.IsUnauthorized(err) && c.fixed == nil {
		c.Reload()
		return fmt.Errorf("the API server does not accept the credentials of %s (%w); renew them, or run berth-agent join again", c.kubeconfig, err)
	}
	return err
}

func load(path string) (*rest.Config, error) {
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, fmt.Errorf("loading it: %w", err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("it has no current-context with a server")
	}
	if err != nil {
		return nil, fmt.Errorf("taking its current context: %w", err)
	}
	return config, nil
}

// configuration also says when it was written.
func (c *Client) configuration() (*rest.Config, time.Time, error) {
	if c.fixed != nil {
		return rest.CopyConfig(c.fixed), time.Time{}, nil
	}
	info, err := os.Stat(c.kubeconfig)
	if err != nil {
		return nil, time.Time{}, fmt.Errorf("looking for it: %w", err)
	}
	config, err := load(c.kubeconfig)
	return config, info.ModTime(), err
}

func (c *Client) open() (*connection, error) {
	config, written, err := c.configuration()
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(v1.AddToScheme, coordinationv1.AddToScheme, discoveryv1.AddToScheme, nodev1.AddToScheme,
		authenticationv1.AddToScheme, authorizationv1.AddToScheme, networkingv1.AddToScheme, addSigningRequests)
	if err := kinds.AddToScheme(scheme); err != nil {
		return nil, fmt.Errorf("registering the kinds: %w", err)
	}
	config.GroupVersion = &v1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.UserAgent = "berth-agent/" + version.String()
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	// Without HTTP/2, as behind some proxies, TCP's own probes find a dead connection.
	dialer := &net.Dialer{Timeout: idleTimeout, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 3 * idleTimeout, Interval: idleTimeout, Count: 2}}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialForRoute(dialer),
		TLSHandshakeTimeout: 2 * idleTimeout,
		IdleConnTimeout:     time.Minute,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: idleTimeout, PingTimeout: idleTimeout},
	}
	if config.Proxy != nil {
		transport.Proxy = config.Proxy
	}
	transport.TLSClientConfig, err = rest.TLSConfigFor(config)
	if err != nil {
		return nil, fmt.Errorf("setting up TLS: %w", err)
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("parsing the server's URL: %w", err)
	}
	if c.choice == nil || c.choice.first != server.Host {
		c.choice = newChoice(server.Host)
	}
	routed := &failover{choice: c.choice, servers: &c.servers, transport: transport}
	authenticated, err := rest.HTTPWrappersForConfig(config, routed)
	if err != nil {
		return nil, fmt.Errorf("setting up the credentials: %w", err)
	}
	client, err := rest.RESTClientForConfigAndClient(config, &http.Client{Transport: authenticated})
	if err != nil {
		return nil, fmt.Errorf("making the client: %w", err)
	}
	return &connection{config: config, failover: routed, rest: client, written: written}, nil
}

// Unreachable tells a failure that says nothing about the request from the API server's answer to it.
func Unreachable(err error) bool {
	var answer apierrors.APIStatus
	if !errors.As(err, &answer) {
		return err != nil
	}
	code := answer.Status().Code
	return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests || code == http.StatusUnauthorized
}
