package interop

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"berth/test/framework/host"
)

// member is the agent as a node of Kubernetes.
type member struct {
	*host.Kubernetes
	h    *host.Host
	pods host.APIPods
}

func TestTheAgentIsANodeOfKubernetes(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.Outside()
		k := h.StartKubernetes()
		k.StartControllers()
		agent := h.StartAgent("--kubeconfig="+k.NodeKubeconfig(host.NodeName), "--client-ca-file="+k.CAFile, "--service-account-token-max-age=2s", "--cluster-dns=10.96.0.10")
		m := member{k, h, h.PodsOf(k.Client)}
		m.waitsForTheCNIConfiguration()
		m.rollsOutADeployment()
		h.Lacks(h.Shell("nft list tables; ip -o link"), "table ip berth\n", "berth-guard-cluster", "berth-dns")
		m.projectsAndRefreshesTokens()
		m.servesOnlyTheAPIServer()
		m.takesBearerTokens(agent)
		m.mirrorsAStaticPod()
		m.finalizesADeletion()
		h.Lacks(agent.Output(), "cannot report")
	})
}

func (m member) waitsForTheCNIConfiguration() {
	h, early, plugin := m.h, m.h.Pod("early"), m.h.Pod("plugin")
	early.Spec.NodeName, plugin.Spec.NodeName, plugin.Spec.HostNetwork = host.NodeName, host.NodeName, true
	m.pods.Run(plugin)
	_, err := m.pods.Create(h.T.Context(), early, metav1.CreateOptions{})
	h.Must(err)
	h.AwaitStatus("/pods/default/early", "/etc/cni/net.d has no CNI configuration")
	h.AwaitStatus("/readyz", "[-]cni failed")
	taints := func() string {
		return "<" + m.Kubectl("get", "node", host.NodeName, "-o", "jsonpath={.spec.taints[*].key}") + ">"
	}
	h.Eventually(func() error { return host.Missing(taints(), "<node.kubernetes.io/network-unavailable>") })
	h.Evidence.Expect(0, "early start")

	h.Write("/etc/cni/net.d/10-cluster.conflist", `{"cniVersion": "0.4.0", "name": "cluster", "plugins": [{"type": "ptp",
		"ipam": {"type": "host-local", "subnet": "172.30.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}`)
	h.Contains(m.pods.Await("early", host.IsReady).Status.PodIP, "172.30.0.")
	h.Eventually(func() error { return host.Missing(taints(), "<>") })
	m.Kubectl("delete", "pod", "early", "plugin")
}

func (m member) rollsOutADeployment() {
	h, labels := m.h, map[string]string{"app": "web"}
	_, err := m.Client.AppsV1().Deployments("default").Create(h.T.Context(), &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: h.Pod("web").Spec},
	}}, metav1.CreateOptions{})
	h.Must(err)
	m.Kubectl("rollout", "status", "deployment/web")
	m.Kubectl("set", "env", "deployment/web", "WORKLOAD=next")
	m.Kubectl("rollout", "status", "deployment/web")
	h.Evidence.AwaitNth("next start", 2)
	h.Evidence.AwaitNth("web SIGTERM", 2)
	h.Contains(m.Kubectl("get", "nodes"), " Ready ")
	h.Contains(m.Kubectl("get", "leases", "-n", "kube-node-lease"), host.NodeName)
	m.Kubectl("delete", "deployment", "web", "--cascade=foreground")
	h.AwaitClean()
}

func (m member) projectsAndRefreshesTokens() {
	const folder = "/var/run/secrets/kubernetes.io/serviceaccount/"
	h, container := m.h, m.h.Container("app", "run", "--port=80", "--code=7")
	container.Lifecycle = &v1.Lifecycle{PreStop: &v1.LifecycleHandler{Exec: &v1.ExecAction{Command: []string{"/workload", "preStop", "--gated"}}}}
	m.pods.Run(h.Pod("app", container))
	host.Equal(h, "the CA", h.Evidence.Ask("app", "read", folder+"ca.crt"), h.Read(m.CAFile))
	h.Contains(h.Evidence.Ask("app", "read", "/etc/resolv.conf"), "nameserver 10.96.0.10\nsearch default.svc.cluster.local svc.cluster.local cluster.local example.test\n")
	host.Equal(h, "the API's address", h.Evidence.Ask("app", "env", "KUBERNETES_SERVICE_HOST"), "10.96.0.1")
	first, next := h.Evidence.Ask("app", "read", folder+"token"), ""
	h.Eventually(func() error {
		next = h.Evidence.Ask("app", "read", folder+"token")
		if next == first {
			return fmt.Errorf("the token has not been replaced")
		}
		return nil
	})
	for _, token := range []string{first, next} {
		review, err := m.Client.AuthenticationV1().TokenReviews().Create(h.T.Context(), &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
		h.Must(err)
		h.Contains(host.JSON(h, review.Status), `"authenticated": true`, "system:serviceaccount:default:default", `"app"`)
		h.Lacks(h.Status("/pods")+h.Status("/sources"), token)
	}
}

func (m member) servesOnlyTheAPIServer() {
	h := m.h
	h.Evidence.Ask("app", "print", "1-2")
	h.Eventually(func() error { return host.Missing(m.Kubectl("logs", "app", "--tail=1"), "line 00000002") })
	output, err := m.TryKubectl("typed", "exec", "-i", "app", "--", "/workload", "task", "--echo", "--code=3")
	h.Contains(fmt.Sprint(output, err), "typed", "exit status 3")
	forwarder := h.Start(host.KubernetesProgram("kubectl"), "--kubeconfig="+m.Kubeconfig, "port-forward", "app", "9000:80")
	h.Eventually(func() error { return host.Missing(forwarder.Output(), "Forwarding") })
	name, err := host.Get("http://127.0.0.1:9000/name")
	h.Must(err)
	host.Equal(h, "the forwarded answer", name, "app")

	m.Kubectl("create", "clusterrole", "stats", "--verb=get", "--resource=nodes/stats")
	m.Kubectl("create", "clusterrolebinding", "stats", "--clusterrole=stats", "--user=monitor")
	status := func(kubeconfig, route string) string {
		config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
		h.Must(err)
		identity, err := rest.TLSConfigFor(config)
		h.Must(err)
		// The port's own certificate is self-signed.
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, GetClientCertificate: identity.GetClientCertificate}}}
		response, err := client.Get("https://127.0.0.1:10250" + route)
		h.Must(err)
		h.Must(response.Body.Close())
		return response.Status
	}
	monitor := m.KubeconfigFor("monitor")
	h.Eventually(func() error { return host.Missing(status(monitor, "/stats/summary"), "200") })
	for _, kubeconfig := range []string{monitor, m.NodeKubeconfig("neighbour"), m.KubeconfigFor("berth:controlplane")} {
		h.Contains(status(kubeconfig, "/containerLogs/default/app/app"), "403")
	}
}

func (m member) takesBearerTokens(agent *host.Agent) {
	h := m.h
	m.Kubectl("create", "serviceaccount", "scraper")
	token := strings.TrimSpace(m.Kubectl("create", "token", "scraper"))
	get := func(token, route string) string {
		return h.Run("curl", "--silent", "--insecure", "--include", "--oauth2-bearer", token, "https://127.0.0.1:10250"+route)
	}
	h.Contains(get("made-up", "/metrics/resource"), "401 Unauthorized")
	h.Contains(get(token, "/metrics/resource"), "403 Forbidden", `"system:serviceaccount:default:scraper" may not get nodes/metrics`)
	m.Kubectl("create", "clusterrole", "metrics", "--verb=get", "--resource=nodes/metrics")
	m.Kubectl("create", "clusterrolebinding", "metrics", "--clusterrole=metrics", "--serviceaccount=default:scraper")
	h.Eventually(func() error {
		return host.Missing(get(token, "/metrics/resource"), "200 OK", `{container="app",namespace="default",pod="app"}`)
	})
	for _, route := range []string{"/stats/summary", "/pods", "/containerLogs/default/app/app"} {
		h.Contains(get(token, route), "403 Forbidden")
	}
	h.Lacks(agent.Output(), token)
}

func (m member) mirrorsAStaticPod() {
	const name = "static-" + host.NodeName
	h, static := m.h, m.h.Pod("static")
	static.Spec.Priority = new(int32(5))
	static.Spec.Volumes = append(static.Spec.Volumes, v1.Volume{Name: "login", VolumeSource: v1.VolumeSource{Secret: &v1.SecretVolumeSource{SecretName: "login", Optional: new(true)}}})
	h.Apply(static)
	mirror := m.pods.Await(name, host.IsReady)
	h.Contains(m.Kubectl("exec", name, "--", "/workload", "task", "--say=inside"), "inside")
	// kubectl 1.34 can wait for ever if the name is taken again before it starts to watch.
	m.Kubectl("delete", "pod", name, "--grace-period=3600", "--wait=false")
	m.pods.Await(name, func(pod *v1.Pod) bool { return pod.UID != mirror.UID && host.IsReady(pod) })
	h.Evidence.Expect(0, "static SIGTERM")
	h.Delete("static")
	m.pods.AwaitGone(name)
}

func (m member) finalizesADeletion() {
	h, history := m.h, m.pods.Follow("app")
	m.Kubectl("delete", "pod", "app", "--wait=false")
	h.Evidence.Await("app.preStop start")
	h.Contains(m.Kubectl("get", "pod", "app"), "Terminating")
	h.Evidence.Open("app.preStop")
	versions := history()
	h.Contains(host.JSON(h, versions[len(versions)-1].Status), `"exitCode": 7`, `"phase": "Failed"`)
	h.AwaitClean()
	h.Eventually(func() error {
		return host.Missing(strings.Join(strings.Fields(m.Kubectl("get", "events", "--field-selector=involvedObject.name=app")), " "), "Normal Started", "Normal Killing")
	})
}

func TestTheAgentRunsKubernetesNetworkWhenToldTo(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.Outside()
		k := h.StartKubernetes()
		k.StartControllers("--allocate-node-cidrs", "--cluster-cidr=10.244.0.0/16")
		k.Kubectl("create", "clusterrolebinding", "berth-network", "--clusterrole=system:node-proxier", "--group=system:nodes")
		h.StartAgent("--kubeconfig="+k.NodeKubeconfig(host.NodeName), "--cluster-network=on")
		web, pods := h.Pod("web", h.Container("web", "run", "--port=8080")), h.PodsOf(k.Client)
		web.Labels = map[string]string{"app": "web"}
		pods.Run(web, h.Pod("client"))
		h.Contains(pods.Await("web", host.IsReady).Status.PodIP, "10.244.")
		k.Kubectl("expose", "pod", "web", "--port=80", "--target-port=8080")
		h.Eventually(func() error {
			_, err := h.Evidence.Try("client", "get", "http://web/name")
			return err
		})
		host.Equal(h, "the source", h.Evidence.Ask("client", "get", "http://web/peer"), pods.Await("client", host.IsReady).Status.PodIP)
	})
}
