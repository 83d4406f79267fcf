package cluster

import (
	"fmt"
	"strings"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

const tokenFile = "/var/run/secrets/kubernetes.io/serviceaccount/token"

const electorRights = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: elector}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: elector}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [leader], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: elector}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: elector}
subjects: [{kind: ServiceAccount, name: elector}]
`

func TestPodsHoldALeaderElectionWithJustTheirRights(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		c := start(h)
		files := map[string][]byte{"/elector": []byte(h.Read(host.Program("elector")))}
		image := h.Registry.PushImage("elector:1", h.Registry.BuildFromPrograms(registryv1.Config{Cmd: []string{"/elector"}}, files))
		run := func(name, account string) {
			pod := h.Pod(name, v1.Container{Name: "main", Image: image})
			pod.Spec.ServiceAccountName = account
			c.pods.Assign(pod)
		}
		c.KubectlWith(electorRights, "apply", "-f", "-")
		run("stranger", "")
		c.AwaitKubectl("logs stranger", `User \"system:serviceaccount:default:default\" cannot get resource \"leases\"`)
		run("first", "elector")
		c.AwaitKubectl("logs first", `leading; a list gives: leases.coordination.k8s.io is forbidden: User "system:serviceaccount:default:elector" cannot list`)
		run("second", "elector")
		c.AwaitKubectl("logs second", "the leader is first")
		// It gives up the Lease after its SIGTERM, with the token of a pod that is being deleted.
		c.Kubectl("delete", "pod", "first")
		c.AwaitKubectl("logs second", "leading;")
		h.Lacks(c.Kubectl("logs", "stranger"), "leading;")
	})
}

func whoHas(c *cluster, token string) string {
	output, _ := c.TryKubectl("", "auth", "whoami", "--token="+token)
	return output
}

func TestAPodsTokenIsRefreshedAndStartsItOffline(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		c := start(h, "--service-account-token-max-age=1s")
		c.pods.Run(h.Pod("app"))
		first := h.Evidence.Ask("app", "read", tokenFile)
		h.Contains(whoHas(c, first), "system:serviceaccount:default:default", "pod-name", "[app]", host.NodeName)

		c.Command("key", "rotate", "tokens", "--overlap=0")
		h.Contains(whoHas(c, first), "Unauthorized")
		var token string
		h.Eventually(func() error {
			token, _ = h.Evidence.Try("app", "read", tokenFile)
			return host.Missing(whoHas(c, token), "system:serviceaccount:default:default")
		})
		h.Lacks(c.agent.Output()+c.Output()+h.Status("/pods")+h.Status("/sources")+fmt.Sprint(h.Containers()), first, token)

		c.link.Down()
		c.agent.Crash(h.Reboot)
		h.Evidence.AwaitNth("app start", 2)
		host.Equal(h, "the parts of the token after a reboot", len(strings.Split(h.Evidence.Ask("app", "read", tokenFile), ".")), 3)
	})
}

func TestAnAccountReachesANodesPortWithItsRightsThere(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c := start(h)
		c.Kubectl("create", "serviceaccount", "prometheus")
		c.Kubectl("create", "clusterrolebinding", "prometheus", "--clusterrole=system:monitoring", "--serviceaccount=default:prometheus")
		header := "Authorization: Bearer " + c.Kubectl("create", "token", "prometheus")
		get := func(path string) string {
			// The port opens once it has its certificate.
			answer, _ := h.Try("curl", "-ksS", "-H", header, "https://127.0.0.1:10250"+path)
			return answer
		}
		h.Eventually(func() error { return host.Missing(get("/metrics"), "# TYPE") })
		h.Contains(get("/pods"), "Forbidden")
	})
}
