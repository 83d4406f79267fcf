package interop

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"berth/test/framework/host"
)

func TestANodeJoinsWithKubeadmsCommandAndRenewsItsCertificate(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.Outside()
		k := h.StartKubernetes("--enable-bootstrap-token-auth")
		k.StartControllers("--cluster-signing-cert-file="+k.CAFile, "--cluster-signing-key-file="+strings.TrimSuffix(k.CAFile, "crt")+"key", "--cluster-signing-duration=15s")
		// With a version, kubeadm does not look up the newest.
		config := h.Dir + "/kubeadm.yaml"
		h.Write(config, "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.34.3\n")
		kubeadm := func(args ...string) string {
			return h.Run(host.KubernetesProgram("kubeadm"), append(args, "--kubeconfig="+k.Kubeconfig, "--config="+config)...)
		}
		kubeadm("init", "phase", "bootstrap-token")
		_, command, _ := strings.Cut(kubeadm("token", "create", "--print-join-command"), "kubeadm ")
		join := func(command string, flags ...string) (string, error) {
			return h.Try(host.Program("berth-agent"), slices.Concat(strings.Fields(command), []string{"--hostname-override=" + host.NodeName}, flags)...)
		}
		refuses := func(cause, command string, flags ...string) {
			t.Helper()
			if output, err := join(command, flags...); err == nil || !strings.Contains(output, cause) {
				t.Errorf("got %q (%v), want a failure with %q", output, err, cause)
			}
		}
		refuses("the token was not sent", regexp.MustCompile(`sha256:\w+`).ReplaceAllString(command, "sha256:"+strings.Repeat("0", 64)))
		refuses("the token is wrong or has expired", command, "--token=abcdef.0123456789abcdef")
		output, err := join(command)
		h.Contains(fmt.Sprint(output, err), "has joined")
		expiry := func() time.Time {
			chain, err := cert.CertsFromFile(host.RootDir + "/pki/node.crt")
			h.Must(err)
			return chain[0].NotAfter
		}
		first := expiry()

		agent := h.StartAgent()
		h.Apply(h.Pod("static"))
		pods := h.PodsOf(k.Client)
		pods.Await("static-"+host.NodeName, host.IsReady)
		h.Contains(k.Kubectl("exec", "static-"+host.NodeName, "--", "/workload", "task", "--say=inside"), "inside")
		refuses("that is ready", command, "--root-dir="+h.Dir+"/other")

		// The node needs neither the token nor its first certificate any more.
		k.Kubectl("delete", "secrets", "--all", "--namespace=kube-system")
		h.Eventually(func() error {
			if time.Now().Before(first.Add(time.Second)) || !expiry().After(first) {
				return fmt.Errorf("the certificate expires at %s, and the first at %s", expiry(), first)
			}
			return nil
		})
		h.Apply(h.Pod("later"))
		pods.Await("later-"+host.NodeName, host.IsReady)
		h.Contains(k.Kubectl("get", "csr"), "system:bootstrap:", "system:node:"+host.NodeName, "Approved,Issued")
		h.Lacks(agent.Output(), "cannot renew", strings.Fields(command)[3])
	})
}
