package certificate

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"berth/internal/agent/apiclient"
	"berth/internal/statefile"
	"berth/internal/trust"
)

// Bootstrap is what kubeadm's join command holds.
type Bootstrap struct {
	Server *url.URL
	Token  string
	// CAHashes pin the cluster's CA. One that matches is enough.
	CAHashes []string
	// Waiting is told the name of a request that nobody has approved yet.
	Waiting func(request string)
}

// ClientCAFile is the CA of the API server's calls to a node that has joined Kubernetes. It is "" for any other node.
func ClientCAFile(root string) string {
	path := filepath.Join(root, clientCAFile)
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

// JoinKubernetes is Join with a bootstrap token. The token goes only to a server whose certificate is from a pinned CA.
func JoinKubernetes(ctx context.Context, bootstrap Bootstrap, root, node string) error {
	authorities, err := bootstrap.discover(ctx)
	if err != nil {
		return err
	}
	client := apiclient.NewBootstrap(&rest.Config{Host: bootstrap.Server.String(), BearerToken: bootstrap.Token, TLSClientConfig: rest.TLSClientConfig{CAData: authorities}})
	if NodeName(root) != node && isReady(ctx, client, node) {
		return fmt.Errorf("the cluster has a node %s that is ready; choose another name with --hostname-override, or stop that node's kubelet or agent, and wait until it is not ready", node)
	}
	key, err := loadOrMakeKey(filepath.Join(root, keyFile))
	if err != nil {
		return err
	}
	// There is none before the first join.
	earlier, _ := os.ReadFile(filepath.Join(root, certificateFile))
	certificate, _, err := signingRequest{node: node, key: key, replaces: earlier}.obtain(ctx, client, bootstrap.Waiting)
	if apierrors.IsUnauthorized(err) {
		return errors.New("the token is wrong or has expired; get a new one with kubeadm token create --print-join-command")
	}
	if err != nil {
		return err
	}
	if err := errors.Join(statefile.Write(filepath.Join(root, clientCAFile), authorities), Servers(root).Remove()); err != nil {
		return err
	}
	return storeCredentials(root, bootstrap.Server, authorities, certificate)
}

// isReady is false if the token may not read Nodes, as with an older kubeadm.
func isReady(ctx context.Context, client *apiclient.Client, name string) bool {
	node, err := client.Nodes().Get(ctx, name)
	return err == nil && slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue })
}

// discover returns the cluster's CAs as PEM. The first answer is anyone's, so only a pinned CA is taken from it, to verify the second.
func (b Bootstrap) discover(ctx context.Context) ([]byte, error) {
	offered, err := b.publishedAuthorities(ctx, rest.TLSClientConfig{Insecure: true})
	if err != nil {
		return nil, err
	}
	all, err := cert.ParseCertsPEM(offered)
	if err != nil {
		return nil, fmt.Errorf("reading the CA in the ConfigMap cluster-info: %w", err)
	}
	pinned := slices.DeleteFunc(all, func(c *x509.Certificate) bool { return !slices.Contains(b.CAHashes, trust.Hash(c)) })
	if len(pinned) == 0 {
		return nil, fmt.Errorf("%s has no CA that matches --discovery-token-ca-cert-hash, so the token was not sent; check the address, and copy the whole join command", b.Server.Host)
	}
	trusted, err := cert.EncodeCertificates(pinned...)
	if err != nil {
		return nil, fmt.Errorf("encoding the CA's certificate: %w", err)
	}
	return b.publishedAuthorities(ctx, rest.TLSClientConfig{CAData: trusted})
}

// publishedAuthorities asks without credentials.
func (b Bootstrap) publishedAuthorities(ctx context.Context, trusted rest.TLSClientConfig) ([]byte, error) {
	client := apiclient.NewBootstrap(&rest.Config{Host: b.Server.String(), TLSClientConfig: trusted})
	info, err := client.ConfigMaps(metav1.NamespacePublic).Get(ctx, "cluster-info")
	if err != nil {
		return nil, fmt.Errorf("reading the ConfigMap kube-public/cluster-info, which kubeadm opens to all: %w", err)
	}
	config, err := clientcmd.Load([]byte(info.Data["kubeconfig"]))
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig in the ConfigMap cluster-info: %w", err)
	}
	var authorities []byte
	for _, cluster := range config.Clusters {
		authorities = append(authorities, cluster.CertificateAuthorityData...)
	}
	// With none, the machine's own roots would be trusted.
	if len(authorities) == 0 {
		return nil, errors.New("the ConfigMap cluster-info has no CA")
	}
	return authorities, nil
}
