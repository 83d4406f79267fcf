package certificate

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"berth/internal/trust"
)

// denyingServer publishes a CA, which is its own if none is given, and denies every request for a certificate.
func denyingServer(t *testing.T, published []byte) (bootstrap Bootstrap, sawToken *atomic.Bool) {
	sawToken = &atomic.Bool{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sawToken.CompareAndSwap(false, r.Header.Get("Authorization") != "")
		w.Header().Set("Content-Type", "application/json")
		switch {
		case strings.HasSuffix(r.URL.Path, "/cluster-info"):
			_ = json.NewEncoder(w).Encode(v1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, Data: map[string]string{
				"kubeconfig": "clusters: [{name: '', cluster: {certificate-authority-data: " + base64.StdEncoding.EncodeToString(published) + "}}]",
			}})
		case strings.Contains(r.URL.Path, "/certificatesigningrequests"):
			_, _ = w.Write([]byte(`{"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest",
				"status": {"conditions": [{"type": "Denied", "status": "True", "message": "not ours"}]}}`))
		default:
			http.NotFound(w, r)
		}
	}))
	server.StartTLS()
	t.Cleanup(server.Close)
	if published == nil {
		published, _ = cert.EncodeCertificates(server.Certificate())
	}
	authorities, err := cert.ParseCertsPEM(published)
	if err != nil {
		t.Fatal(err)
	}
	address := &url.URL{Scheme: "https", Host: server.Listener.Addr().String()}
	return Bootstrap{Server: address, Token: "abcdef.0123456789abcdef", CAHashes: []string{trust.Hash(authorities[0])}}, sawToken
}

func TestAServerThatOnlyPublishesThePinnedCAGetsNoToken(t *testing.T) {
	other, _, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	bootstrap, sawToken := denyingServer(t, other)
	if err := JoinKubernetes(t.Context(), bootstrap, t.TempDir(), "node"); err == nil || !strings.Contains(err.Error(), "unknown authority") || sawToken.Load() {
		t.Errorf("got %v, and the token was sent: %t", err, sawToken.Load())
	}
}

func TestADeniedJoinSaysSoAndLeavesNoCredentials(t *testing.T) {
	bootstrap, _ := denyingServer(t, nil)
	root := t.TempDir()
	if err := JoinKubernetes(t.Context(), bootstrap, root, "node"); err == nil || !strings.Contains(err.Error(), `Denied ("not ours"); to ask again, run kubectl delete csr node-csr-`) {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(Kubeconfig(root)); err == nil || ClientCAFile(root) != "" {
		t.Error("the node counts as joined")
	}
}
