package api

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"berth/test/framework/host"
)

// clientOf takes a kubeconfig, and the server to use in place of its own.
func (c *cluster) clientOf(kubeconfig string, server *host.ControlPlane) *kubernetes.Clientset {
	c.h.T.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	c.h.Must(err)
	config.Host = server.Config.Host
	return kubernetes.NewForConfigOrDie(config)
}

func (c *cluster) listPods(client kubernetes.Interface, namespace string) error {
	return errorOf(client.CoreV1().Pods(namespace).List(c.ctx, metav1.ListOptions{}))
}

func TestAUserHoldsOnEveryServerUntilItIsDeletedOrExpires(t *testing.T) {
	onExternal(t, func(c *cluster) {
		h, second := c.h, c.startSecond(apiAlone)
		c.Kubectl("create", "namespace", "team")
		// It must not pass for the built-in role.
		c.Kubectl(words("create role view -n team --verb=* --resource=secrets")...)
		kubeconfig := c.Command("user", "create", "jane@example.com", "--role=view", "--namespace=team")
		h.Contains(kubeconfig, "namespace: team")
		h.Contains(second.Command("user", "list"), "jane@example.com", "view", "team")
		_, token, _ := strings.Cut(kubeconfig, "token: ")
		jane := c.clientOf(kubeconfig, second)
		h.Eventually(func() error { return c.listPods(jane, "team") })
		c.fails(c.listPods(jane, "default"), apierrors.IsForbidden)
		c.fails(errorOf(jane.CoreV1().Secrets("team").List(c.ctx, metav1.ListOptions{})), apierrors.IsForbidden)
		h.Contains(c.Command(words("user create everywhere --role=edit")...), "root on every node", "pod-security-default")
		h.Lacks(c.storeContents()+c.Output()+second.Output(), token)

		for command, want := range map[string]string{
			"jane@example.com --role=view":     "the name is taken",
			"john --role=viewer":               `no role "viewer"`,
			"john --role=view --namespace=tem": `no namespace "tem"`,
			"john --role=view --namespace=":    "--namespace is empty",
			"john":                             "--role is missing",
			"system:node:a --role=view":        "no user name",
		} {
			output, _ := c.TryCommand(words("user create " + command)...)
			h.Contains(output, want)
		}

		pods := c.watch(jane.CoreV1().Pods("team"), metav1.ListOptions{})
		c.Command("user", "delete", "jane@example.com")
		c.fails(c.listPods(jane, "team"), apierrors.IsUnauthorized)
		c.expectEnd(pods)
		c.Command("user", "create", "jane@example.com", "--role=view")
		c.fails(c.listPods(jane, "team"), apierrors.IsUnauthorized)

		brief := c.clientOf(c.Command("user", "create", "brief", "--role=view", "--ttl=3s"), c.ControlPlane)
		c.expectEnd(c.watch(brief.CoreV1().Pods("team"), metav1.ListOptions{}))
		c.fails(c.listPods(brief, "team"), apierrors.IsUnauthorized)
		h.Contains(c.Command("user", "list"), "(expired)")
	})
}

func TestAQuotaHoldsAcrossServers(t *testing.T) {
	onExternal(t, func(c *cluster) {
		servers := []*host.ControlPlane{c.ControlPlane, c.startSecond(apiAlone)}
		c.Kubectl("create", "quota", "pods", "--hard=pods=20")
		servers[1].AwaitKubectl("get --raw /api/v1/resourcequotas?resourceVersion=0", `"pods":"20"`)
		var creates errgroup.Group
		for i := range 60 {
			creates.Go(func() error {
				_, err := servers[i%2].Client.CoreV1().Pods("default").Create(c.ctx, newPod(fmt.Sprint("pod-", i), ""), metav1.CreateOptions{})
				if apierrors.IsForbidden(err) {
					return nil
				}
				return err
			})
		}
		c.h.Must(creates.Wait())
		host.Equal(c.h, "pods", len(words(c.Kubectl("get", "pods", "-o", "name"))), 20)
	})
}

func TestTheAccountsThatWorkloadsOfVersion1NameAreCreatedOnce(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		c.Kubectl(words("create deployment web --image=example.test/app:1")...)
		c.Kubectl(words("set serviceaccount deployment web named")...)
		// A store of version 1 lacks this key.
		c.h.Must(errorOf(c.store().Delete(c.ctx, "/berth/migrated/service-accounts")))
		c.Restart(func() {})
		c.Kubectl(words("delete serviceaccount named")...)
		c.Restart(func() {})
		c.kubectlFails("", words("get serviceaccount named"), "not found")
	})
}
