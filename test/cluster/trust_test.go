package cluster

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"berth/test/framework/host"
)

func TestJoinRefusals(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		plane := h.StartControlPlane()
		refused := func(args []string, why string) {
			t.Helper()
			output, err := h.Try(host.Program("berth-agent"), append(args, "--root-dir="+h.Dir+"/refused")...)
			if _, written := os.Stat(h.Dir + "/refused/kubeconfig"); err == nil || written == nil {
				t.Errorf("the join was not refused: %s", output)
			}
			h.Contains(output, why)
			h.Lacks(output, args[3])
		}
		good, expiring := plane.JoinArgs("127.0.0.1:6443"), plane.JoinArgs("127.0.0.1:6443", "--ttl=1s")
		with := func(index int, value string) []string {
			return slices.Replace(slices.Clone(good), index, index+1, value)
		}
		refused(with(3, "abcdef.0123456789abcdef"), "the token is wrong or has expired")
		refused(with(5, "sha256:"+strings.Repeat("0", 64)), "the token was not sent")
		refused(with(5, "nonsense"), "--ca-hash")
		refused(with(1, "http://127.0.0.1:6443"), "https://HOST:PORT")

		// An impostor that shows the real CA after a certificate of its own never sees the token.
		refused(with(1, "https://"+impostor(h, plane)), "certificate")

		h.Run(host.Program("berth-agent"), good...)
		h.Run(host.Program("berth-agent"), good...)
		refused(good, host.NodeName)
		id, _, _ := strings.Cut(expiring[3], ".")
		h.Eventually(func() error {
			if strings.Contains(plane.Command("token", "list"), id) {
				return fmt.Errorf("token %s has not expired", id)
			}
			return nil
		})
		refused(append(expiring, "--hostname-override=late"), "the token is wrong or has expired")
	})
}

// impostor serves TLS with a certificate of its own, followed by the control plane's CA. A request fails the test.
func impostor(h *host.Host, plane *host.ControlPlane) (address string) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	h.Must(err)
	pair, err := tls.X509KeyPair(append(certificate, plane.Config.CAData...), key)
	h.Must(err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}})
	h.Must(err)
	server := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { h.T.Error("the impostor got a request") })}
	go func() { _ = server.Serve(listener) }()
	h.T.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}

func TestTheAgentsPortAdmitsOnlyTheControlPlane(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c := start(h)
		c.pods.Run(h.Pod("app"))
		h.Run(host.Program("berth-agent"), append(c.JoinArgs("127.0.0.1:6443"), "--root-dir="+h.Dir, "--hostname-override=neighbour")...)
		pair := func(certificate, key []byte) []tls.Certificate {
			pair, err := tls.X509KeyPair(certificate, key)
			h.Must(err)
			return []tls.Certificate{pair}
		}
		forged, forgedKey, err := cert.GenerateSelfSignedCertKey("berth:controlplane", nil, nil)
		h.Must(err)
		for caller, want := range map[string]struct {
			certificates []tls.Certificate
			code         int
		}{
			"nobody":           {nil, http.StatusUnauthorized},
			"another CA's":     {pair(forged, forgedKey), http.StatusUnauthorized},
			"another node":     {pair([]byte(h.Read(h.Dir+"/pki/node.crt")), []byte(h.Read(h.Dir+"/pki/node.key"))), http.StatusForbidden},
			"an administrator": {pair(c.Config.CertData, c.Config.KeyData), http.StatusForbidden},
		} {
			client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: want.certificates}}}
			for _, route := range []string{
				"/containerLogs/default/app/app", "/exec/default/app/app?command=/workload&command=intruder&output=1", "/attach/default/app/app?output=1",
				"/portForward/default/app", "/stats/summary", "/pods", "/healthz",
			} {
				response, err := client.Get("https://127.0.0.1:10250" + route)
				h.Must(err)
				body, _ := io.ReadAll(response.Body)
				h.Must(response.Body.Close())
				host.Equal(h, fmt.Sprintf("%s at %s (%s)", caller, route, body), response.StatusCode, want.code)
			}
		}
		h.Contains(c.Kubectl("get", "--raw", "/api/v1/nodes/"+host.NodeName+"/proxy/pods"), `"app"`)
		output, _ := h.Try(host.Program("kubectl"), "--kubeconfig="+h.Dir+"/kubeconfig", "exec", "app", "--", "/workload", "intruder")
		h.Contains(output, "Forbidden")
		h.Evidence.Expect(0, "app.intruder start")
	})
}

func TestEveryCertificateRenewsWithoutARestart(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		const lifetime = 6 * time.Second
		c := join(h, h.StartControlPlane("--certificate-lifetime="+lifetime.String()))
		c.pods.Run(h.Pod("app"))
		c.Kubectl("logs", "app")
		// A certificate that was made after all those in use now have expired shows that enough time has passed.
		allExpired := time.Now().Add(lifetime)
		h.Eventually(func() error {
			current, err := cert.CertsFromFile(host.RootDir + "/pki/node.crt")
			if err == nil && !current[0].NotAfter.After(allExpired.Add(lifetime)) {
				err = fmt.Errorf("the node's certificate ends at %s", current[0].NotAfter)
			}
			return err
		})
		h.Contains(c.Kubectl("exec", "app", "--", "/workload", "task", "--say=still"), "still")

		// A node that was away for longer than the lifetime comes back by itself.
		c.link.Down()
		h.Eventually(func() error {
			current, err := cert.CertsFromFile(host.RootDir + "/pki/node.crt")
			if err == nil && time.Since(current[0].NotAfter) < time.Second {
				err = fmt.Errorf("the node's certificate ends at %s", current[0].NotAfter)
			}
			return err
		})
		c.link.Up()
		c.pods.Run(h.Pod("later"))
		h.Evidence.Undisturbed("app")
	})
}
