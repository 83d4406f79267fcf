package certificate

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"

	"berth/internal/agent/apiclient"
	"berth/internal/backoff"
	"berth/internal/statefile"
	"berth/internal/trust"
)

// recheckEvery bounds a wait, as the machine may sleep, its clock may be set, and a join may replace the files.
const recheckEvery = 10 * time.Minute

// KeepRenewed renews a client certificate that a join has written, until ctx ends. It leaves other credentials alone.
func KeepRenewed(ctx context.Context, client *apiclient.Client, log *slog.Logger) {
	failures := 0
	for {
		wait, err := renewIfDue(ctx, client, log)
		if err == nil {
			failures = 0
		} else {
			failures++
			wait = apiclient.Retry(failures)
		}
		if failures == 1 && ctx.Err() == nil {
			log.Warn("cannot renew the node's certificate, and will keep trying", "error", err)
		}
		if backoff.Wait(ctx, min(wait, recheckEvery)) != nil {
			return
		}
	}
}

func renewIfDue(ctx context.Context, client *apiclient.Client, log *slog.Logger) (wait time.Duration, err error) {
	root := filepath.Dir(client.Kubeconfig())
	path := filepath.Join(root, certificateFile)
	if named, err := client.CertificateFile(); err != nil || named != path {
		return recheckEvery, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return 0, fmt.Errorf("looking at the node's certificate: %w", err)
	}
	current, err := cert.CertsFromFile(path)
	if err != nil {
		return 0, fmt.Errorf("reading the node's certificate: %w", err)
	}
	if wait := time.Until(renewalTime(current[0], info.ModTime())); wait > 0 {
		return wait, nil
	}
	key, err := os.ReadFile(filepath.Join(root, keyFile))
	if err != nil {
		return 0, fmt.Errorf("reading the node's key: %w", err)
	}
	node := strings.TrimPrefix(current[0].Subject.CommonName, trust.NodeUserPrefix)
	var renewed []byte
	var pair tls.Certificate
	if ClientCAFile(root) == "" {
		renewed, pair, err = obtain(ctx, client, node, trust.Client, key)
	} else {
		renewed, pair, err = signingRequest{node: node, key: key, replaces: current[0].Raw}.obtain(ctx, client, func(request string) {
			log.Warn("the node's next certificate waits for kubectl certificate approve", "request", request, "expires", current[0].NotAfter)
		})
	}
	if err == nil {
		err = statefile.Write(path, renewed)
	}
	if err == nil {
		client.Reload()
		log.Info("renewed the node's certificate", "expires", pair.Leaf.NotAfter)
	}
	return 0, err
}

func obtain(ctx context.Context, client *apiclient.Client, node string, usage trust.Usage, key []byte) (certificate []byte, pair tls.Certificate, err error) {
	request, err := newRequest(node, usage, key)
	if err != nil {
		return nil, pair, err
	}
	certificate, err = client.RequestCertificate(ctx, request)
	if err != nil {
		return nil, pair, err
	}
	pair, err = tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, pair, fmt.Errorf("pairing the new certificate with its key: %w", err)
	}
	return certificate, pair, nil
}
