package cluster

import (
	"slices"
	"strings"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"berth/test/framework/host"
)

// addUser returns the flag for its kubeconfig, and the command's warnings.
func (c *cluster) addUser(name string, flags ...string) (kubeconfig, warnings string) {
	file := c.h.Dir + "/" + name
	warnings = c.h.Shell(`file=$1; shift; "$@" >"$file"`, slices.Concat([]string{file, host.Program("berth-controlplane"), "user", "create", name}, flags)...)
	return "--kubeconfig=" + file, warnings
}

func TestAReadOnlyUserIsRefusedSecretsExecAndEveryWrite(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c := start(h)
		c.createConfig()
		c.pods.Run(configured(h, "app"))
		jane, warnings := c.addUser("jane", "--role=view")
		host.Equal(h, "the warnings", warnings, "")
		h.Contains(c.Kubectl(jane, "get", "pods,configmaps", "-A"), "pod/app", "configmap/settings")
		h.Contains(c.Kubectl(jane, "auth", "whoami"), "jane")
		c.Kubectl(jane, "logs", "app")
		for _, command := range []string{
			"get secrets", "get secret login", "exec app -- /workload", "attach app", "port-forward app 18080:80", "debug app --image=a",
			"get --raw /api/v1/namespaces/default/pods/app/proxy/", "get --raw /api/v1/nodes/" + host.NodeName + "/proxy/pods",
			"create token default", "get pods --as=john", "delete pod app", "label pod app a=b", "create configmap new", "get --raw /berth/v1/snapshot",
		} {
			if output, err := c.TryKubectl("", append([]string{jane}, strings.Fields(command)...)...); err == nil || !strings.Contains(strings.ToLower(output), "forbidden") {
				t.Errorf("kubectl %s: %v\n%s", command, err, output)
			}
		}
		c.expectEveryWriteRefused(strings.TrimPrefix(jane, "--kubeconfig="))
		h.Evidence.Undisturbed("app")
	})
}

// expectEveryWriteRefused tries each verb that writes on each resource and subresource that discovery lists.
func (c *cluster) expectEveryWriteRefused(kubeconfig string) {
	h := c.h
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	h.Must(err)
	config.QPS = -1
	client := kubernetes.NewForConfigOrDie(config)
	_, groups, err := client.Discovery().ServerGroupsAndResources()
	h.Must(err)
	methods := map[string]string{"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE", "deletecollection": "DELETE"}
	tried := 0
	for _, group := range groups {
		// Anybody may ask about themselves.
		for _, resource := range slices.DeleteFunc(group.APIResources, func(r metav1.APIResource) bool { return strings.HasPrefix(r.Name, "selfsubject") }) {
			for _, verb := range slices.DeleteFunc(resource.Verbs, func(verb string) bool { return methods[verb] == "" }) {
				plural, subresource, _ := strings.Cut(resource.Name, "/")
				prefix := "/apis/"
				if group.GroupVersion == "v1" {
					prefix = "/api/"
				}
				request := client.RESTClient().Verb(methods[verb]).AbsPath(prefix+group.GroupVersion).NamespaceIfScoped("default", resource.Namespaced).Resource(plural)
				if subresource != "" || verb != "create" && verb != "deletecollection" {
					request.Name("app").Suffix(subresource)
				}
				if err := request.Do(h.T.Context()).Error(); !apierrors.IsForbidden(err) {
					h.T.Errorf("%s on %s: got %v", verb, resource.Name, err)
				}
				tried++
			}
		}
	}
	host.Equal(h, "whether discovery has shown the writes", tried > 200, true)
}

func TestADeletedUsersWatchLogAndShellEnd(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c := start(h)
		image := h.Registry.PushImage("shell:1", h.Registry.BuildFromPrograms(registryv1.Config{}, nil, "sh", "sleep"))
		c.pods.Assign(h.Pod("app", v1.Container{Name: "main", Image: image, Command: []string{"sh", "-c", "echo app runs; sleep 3600"}}))
		c.pods.Await("app", host.IsReady)
		john, warnings := c.addUser("john", "--role=edit", "--namespace=default")
		h.Contains(warnings, "root on every node", "pod-security.kubernetes.io/enforce=baseline")
		var sessions []*host.Process
		for _, args := range [][]string{{"get", "pods", "--watch"}, {"logs", "--follow", "app"}, {"exec", "app", "--", "sh", "-c", "echo app answers; sleep 3600"}} {
			session := c.StartKubectl(append([]string{john}, args...)...)
			h.Eventually(func() error { return host.Missing(session.Output(), "app ") })
			sessions = append(sessions, session)
		}
		c.Command("user", "delete", "john")
		for _, session := range sessions {
			session.Wait()
		}
		output, _ := c.TryKubectl("", john, "get", "pods")
		h.Contains(output, "Unauthorized")
		h.Lacks(c.Kubectl("get", "rolebindings", "-A")+c.Command("user", "list"), "john")
	})
}
