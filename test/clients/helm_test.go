package clients

import (
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"

	"berth/test/framework/host"
)

func pushNginx(h *host.Host, version string) {
	config := `daemon off; user root; pid /tmp/nginx.pid; error_log /dev/stderr; events {}
http { access_log off; server { listen 80; location / { return 200 'version ` + version + `'; } } }`
	files := map[string][]byte{"/etc/nginx/nginx.conf": []byte(config), "/var/lib/nginx/": nil, "/var/log/nginx/": nil}
	h.Registry.PushImage("web:"+version, h.Registry.BuildFromPrograms(registryv1.Config{Cmd: []string{"nginx"}}, files, "nginx"))
}

func TestHelmInstallsUpgradesTestsAndRollsBackItsStockChart(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		plane := start(h)
		pushBusybox(h)
		pushNginx(h, "1")
		pushNginx(h, "2")
		// Helm runs as the owner of one namespace, in which no pod can reach the node.
		plane.Kubectl("create", "namespace", "shop")
		plane.Kubectl("label", "namespace", "shop", "pod-security.kubernetes.io/enforce=baseline")
		kubeconfig := h.Dir + "/kubeconfig"
		h.Write(kubeconfig, plane.Command("user", "create", "jane", "--role=admin", "--namespace=shop"))
		helm := func(args ...string) string {
			t.Helper()
			return h.Run("env", append([]string{"HOME=" + h.Dir, "KUBECONFIG=" + kubeconfig, host.KubernetesProgram("helm")}, args...)...)
		}
		expectVersion := func(version string) {
			t.Helper()
			plane.Kubectl("rollout", "status", "-n", "shop", "deployment/demo")
			plane.AwaitKubectl("get --raw /api/v1/namespaces/shop/services/demo:http/proxy/", "version "+version)
		}

		chart := h.Dir + "/demo"
		helm("create", chart)
		repository := "--set=image.repository=" + h.Registry.Address + "/web"
		h.Contains(helm("install", "demo", chart, repository, "--set-string=image.tag=1", "--wait"), "STATUS: deployed")
		expectVersion("1")
		host.Equal(h, "the pod's account", plane.Kubectl("get", "pods", "-n", "shop", "-o", "jsonpath={.items[*].spec.serviceAccountName}"), "demo")
		h.Contains(helm("upgrade", "demo", chart, repository, "--set-string=image.tag=2", "--wait"), "REVISION: 2")
		expectVersion("2")
		h.Contains(helm("test", "demo", "--logs"), "Phase:          Succeeded", "saved")
		helm("rollback", "demo", "1", "--wait")
		expectVersion("1")
		h.Contains(helm("history", "demo"), "Rollback to 1")
		helm("uninstall", "demo", "--wait")
		h.Lacks(plane.Kubectl("get", "deployments,services,serviceaccounts,secrets", "-n", "shop", "-o", "name"), "demo")
	})
}
