package controlplane

import (
	"context"
	"crypto/x509/pkix"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/moby/sys/atomicwriter"
	"k8s.io/client-go/tools/clientcmd/api"

	"berth/controlplane/internal/bootstrap/pki"
)

// adminKubeconfig is the administrator's file. It holds its certificates, so a copy works elsewhere.
type adminKubeconfig struct {
	path, server string
	keys         *pki.Keyring
	lifetime     time.Duration

	mu sync.Mutex
	// written is the subject of the file's certificate.
	written pkix.Name
}

// writeIfReplaced follows a rotation of the keys.
func (k *adminKubeconfig) writeIfReplaced() error {
	k.mu.Lock()
	replaced := k.keys.AdminReplaced(k.written)
	k.mu.Unlock()
	if !replaced {
		return nil
	}
	return k.write()
}

func (k *adminKubeconfig) write() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	authority := k.keys.Keys().Authority
	identity := k.keys.Admin(k.lifetime)
	certificate, key, err := authority.Issue(identity)
	if err != nil {
		return err
	}
	content, err := authority.Kubeconfig(k.server, pki.AdminName, "", &api.AuthInfo{ClientCertificateData: certificate, ClientKeyData: key})
	if err != nil {
		return err
	}
	if err := atomicwriter.WriteFile(k.path, content, 0o600); err != nil {
		return fmt.Errorf("writing the administrator's kubeconfig: %w", err)
	}
	k.written = identity.Subject
	return nil
}

// keepFresh rewrites the file after a third of its lifetime. It goes by the wall clock, which unlike a timer counts a suspend.
func (k *adminKubeconfig) keepFresh(ctx context.Context, log *slog.Logger) {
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
