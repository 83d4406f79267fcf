package controlplane

import (
	"context"
	"crypto/x509/pkix"
	"fmt"
	"log/slog"
	"time"

	"github.com/moby/sys/atomicwriter"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"berth/controlplane/internal/bootstrap/pki"
)

// adminKubeconfig is the administrator's file. It holds its certificates, so a copy works elsewhere.
type adminKubeconfig struct {
	path, server string
	authority    *pki.Authority
	lifetime     time.Duration
}

func (k adminKubeconfig) write() error {
	const name = "berth"
	const admin = "berth:admin"
	certificate, key, err := k.authority.Issue(pki.Identity{
		Subject: pkix.Name{CommonName: admin, Organization: []string{user.SystemPrivilegedGroup}}, Lifetime: k.lifetime,
	})
	if err != nil {
		return err
	}
	content, err := clientcmd.Write(api.Config{
		Clusters:       map[string]*api.Cluster{name: {Server: k.server, CertificateAuthorityData: pki.PEM(k.authority.Certificate.Raw)}},
		AuthInfos:      map[string]*api.AuthInfo{admin: {ClientCertificateData: certificate, ClientKeyData: key}},
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: admin}},
		CurrentContext: name,
	})
	if err != nil {
		return fmt.Errorf("encoding the administrator's kubeconfig: %w", err)
	}
	if err := atomicwriter.WriteFile(k.path, content, 0o600); err != nil {
		return fmt.Errorf("writing the administrator's kubeconfig: %w", err)
	}
	return nil
}

// keepFresh rewrites the file after a third of its lifetime. It goes by the wall clock, which unlike a timer counts a suspend.
func (k adminKubeconfig) keepFresh(ctx context.Context, log *slog.Logger) {
	ticker := time.NewTicker(min(k.lifetime/10, time.Minute))
	defer ticker.Stop()
	for written := time.Now().Round(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if time.Since(written).Abs() < k.lifetime/3 {
			continue
		}
		if err := k.write(); err != nil {
			log.Error("cannot renew the administrator's kubeconfig", "error", err)
		} else {
			written = time.Now().Round(0)
		}
	}
}
