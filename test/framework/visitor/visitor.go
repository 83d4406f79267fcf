// Package visitor asks for sites by name, as a client for which every name leads to one machine.
package visitor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// Visitor follows no redirection, and sends no request twice.
type Visitor struct {
	// From runs work in the visitor's network.
	From    func(work func() error) error
	Address string
	Roots   *x509.CertPool
}

// Dial goes to the port of address, on the visitor's machine.
func (v Visitor) Dial(_ context.Context, network, address string) (conn net.Conn, err error) {
	_, port, _ := net.SplitHostPort(address)
	err = v.From(func() (err error) {
		conn, err = net.DialTimeout(network, net.JoinHostPort(v.Address, port), 10*time.Second)
		if err != nil {
			return fmt.Errorf("connecting: %w", err)
		}
		return nil
	})
	return conn, err
}

// Client makes a connection of HTTP/1.1 for each request.
func (v Visitor) Client() *http.Client {
	return v.client(&http.Transport{DisableKeepAlives: true})
}

// Browser keeps a connection of HTTP/2.
func (v Visitor) Browser() *http.Client {
	protocols := &http.Protocols{}
	protocols.SetHTTP2(true)
	return v.client(&http.Transport{Protocols: protocols})
}

func (v Visitor) client(transport *http.Transport) *http.Client {
	transport.DialContext, transport.TLSClientConfig = v.Dial, &tls.Config{RootCAs: v.Roots}
	return &http.Client{Transport: transport, Timeout: 30 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// Get returns a body. A status other than 200 is also an error.
func (v Visitor) Get(url string) (string, error) { return Get(v.Client(), url) }

// Get is Visitor.Get with a given client.
func Get(client *http.Client, url string) (string, error) {
	response, err := client.Get(url)
	if err != nil {
		return "", fmt.Errorf("sending the request: %w", err)
	}
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s", response.Status, response.Header.Get("Location"), body)
	}
	return string(body), errors.Join(err, response.Body.Close())
}

// Certificate is the one that the machine presents for a name, if the visitor trusts it.
func (v Visitor) Certificate(name string) (*x509.Certificate, error) {
	response, err := v.Client().Head("https://" + name)
	if err != nil {
		return nil, fmt.Errorf("sending the request: %w", err)
	}
	_ = response.Body.Close()
	return response.TLS.PeerCertificates[0], nil
}
