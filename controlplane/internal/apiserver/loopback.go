package apiserver

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"

	"k8s.io/apimachinery/pkg/runtime"
	restclient "k8s.io/client-go/rest"

	"berth/controlplane/internal/bootstrap/pki"
)

// NewLoopback returns the configuration of the clients in this process. The server that is made with it accepts its token.
func NewLoopback(addresses Addresses, authority *pki.Authority) (*restclient.Config, error) {
	config := &restclient.Config{
		Host:               addresses.Local(),
		BearerToken:        rand.Text(),
		QPS:                -1,
		DisableCompression: true,
		TLSClientConfig:    restclient.TLSClientConfig{CAData: pki.PEM(authority.Certificate.Raw)},
		ContentConfig:      restclient.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
		Proxy:              func(*http.Request) (*url.URL, error) { return nil, nil },
	}
	// All clients share their connections. Else those of each leader's term would stay open after it.
	transport, err := restclient.TransportFor(config)
	if err != nil {
		return nil, fmt.Errorf("making the loopback client's transport: %w", err)
	}
	config.TLSClientConfig = restclient.TLSClientConfig{}
	config.Transport = transport
	return config, nil
}
