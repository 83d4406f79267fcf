package certificate

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	kubeconfig "k8s.io/client-go/tools/clientcmd/api/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"berth/internal/agent/apiclient"
	"berth/internal/statefile"
	"berth/internal/trust"
)

// Invitation is what a join command holds.
type Invitation struct {
	// Servers each have a scheme, a host and a port. One that answers is enough.
	Servers       []*url.URL
	Token, CAHash string
}

// Join trades a token for the node's certificate, and writes a kubeconfig that uses it.
// The token goes only to a server that proves to have a certificate from the CA with the hash.
func Join(ctx context.Context, invitation Invitation, root, node string) error {
	var failures []error
	for _, server := range invitation.Servers {
		err := invitation.joinAt(ctx, server, root, node)
		if err == nil {
			return nil
		}
		// Even a refusal is not final, as a server that has lost etcd cannot tell a good token.
		if !slices.ContainsFunc(failures, func(other error) bool { return other.Error() == err.Error() }) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func (invitation Invitation) joinAt(ctx context.Context, server *url.URL, root, node string) error {
	authority, err := fetchAuthority(ctx, server, invitation.CAHash)
	if err != nil {
		return err
	}
	key, err := loadOrMakeKey(filepath.Join(root, keyFile))
	if err != nil {
		return err
	}
	request, err := newRequest(node, trust.Client, key)
	if err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	client, err := rest.UnversionedRESTClientFor(&rest.Config{
		Host:            server.String(),
		BearerToken:     invitation.Token,
		TLSClientConfig: rest.TLSClientConfig{CAData: authority},
		ContentConfig:   rest.ContentConfig{NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion()},
	})
	if err != nil {
		return fmt.Errorf("making a client for %s: %w", server, err)
	}
	certificate, err := apiclient.PostCertificateRequest(ctx, client, request)
	if apierrors.IsUnauthorized(err) {
		return errors.New("the token is wrong or has expired; get a new one with berth-controlplane token create")
	}
	if err != nil {
		return fmt.Errorf("the control plane gave no certificate: %w", err)
	}
	if _, err := tls.X509KeyPair(certificate, key); err != nil {
		return fmt.Errorf("the control plane gave no usable certificate: %w", err)
	}
	if err := errors.Join(invitation.storeServers(root), statefile.Remove(filepath.Join(root, clientCAFile))); err != nil {
		return err
	}
	return storeCredentials(root, server, authority, certificate)
}

// storeCredentials writes the kubeconfig last, as that is what an agent looks for.
func storeCredentials(root string, server *url.URL, authority, certificate []byte) error {
	config, err := kubeconfigFor(server)
	if err == nil {
		err = errors.Join(statefile.Write(filepath.Join(root, authorityFile), authority), statefile.Write(filepath.Join(root, certificateFile), certificate))
	}
	if err != nil {
		return err
	}
	return statefile.Write(Kubeconfig(root), config)
}

// SetServer has the kubeconfig that Join has written name another HOST:PORT.
func SetServer(root, host string) error {
	config, err := kubeconfigFor(&url.URL{Scheme: "https", Host: host})
	if err != nil {
		return err
	}
	return statefile.Write(Kubeconfig(root), config)
}

func (invitation Invitation) storeServers(root string) error {
	if len(invitation.Servers) == 1 {
		return Servers(root).Remove()
	}
	var urls []string
	for _, server := range invitation.Servers {
		urls = append(urls, server.String())
	}
	return Servers(root).SaveDurably(urls)
}

// fetchAuthority only reads the certificates on offer. The request that follows is verified in full.
func fetchAuthority(ctx context.Context, server *url.URL, caHash string) ([]byte, error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: 15 * time.Second}, Config: &tls.Config{InsecureSkipVerify: true}}
	conn, err := dialer.DialContext(ctx, "tcp", server.Host)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the control plane: %w", err)
	}
	defer func() { _ = conn.Close() }()
	offered := conn.(*tls.Conn).ConnectionState().PeerCertificates
	index := slices.IndexFunc(offered, func(c *x509.Certificate) bool { return c.IsCA && trust.Hash(c) == caHash })
	if index < 0 {
		return nil, fmt.Errorf("%s has no CA that matches --ca-hash, so the token was not sent; check the address, and copy the whole join command", server.Host)
	}
	encoded, err := cert.EncodeCertificates(offered[index])
	if err != nil {
		return nil, fmt.Errorf("encoding the CA's certificate: %w", err)
	}
	return encoded, nil
}

// loadOrMakeKey stores a new key before it is used, so that a join that is cut off can be repeated.
func loadOrMakeKey(path string) ([]byte, error) {
	key, err := os.ReadFile(path)
	if err == nil {
		return key, nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading the node's key: %w", err)
	}
	key, err = keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, fmt.Errorf("making the node's key: %w", err)
	}
	return key, statefile.Write(path, key)
}

func kubeconfigFor(server *url.URL) ([]byte, error) {
	const name = "berth"
	encoded, err := json.MarshalIndent(kubeconfig.Config{
		APIVersion:     "v1",
		Kind:           "Config",
		CurrentContext: name,
		Clusters:       []kubeconfig.NamedCluster{{Name: name, Cluster: kubeconfig.Cluster{Server: server.String(), CertificateAuthority: authorityFile}}},
		AuthInfos:      []kubeconfig.NamedAuthInfo{{Name: name, AuthInfo: kubeconfig.AuthInfo{ClientCertificate: certificateFile, ClientKey: keyFile}}},
		Contexts:       []kubeconfig.NamedContext{{Name: name, Context: kubeconfig.Context{Cluster: name, AuthInfo: name}}},
	}, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("encoding the kubeconfig: %w", err)
	}
	return encoded, nil
}
