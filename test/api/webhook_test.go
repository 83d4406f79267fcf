package api

import (
	"testing"

	"berth/test/framework/host"
)

const brokenWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: broken}
webhooks:
- name: broken.example.test
  clientConfig: {service: {namespace: default, name: missing}}
  rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"]}]
  sideEffects: None
  admissionReviewVersions: [v1]
`

func TestAServerIsElectedWhileAWebhookRefusesEverything(t *testing.T) {
	onExternal(t, func(c *cluster) {
		c.KubectlWith(brokenWebhook, words("create -f -")...)
		c.Flags = append(c.Flags, "--controllers=true")
		c.Restart(func() {})
		c.AwaitKubectl("get leases -n kube-system", "berth-controlplane")
		c.kubectlFails("", words("create configmap one"), `failed calling webhook "broken.example.test"`)
		c.Kubectl("delete", "mutatingwebhookconfiguration", "broken")
		c.Kubectl("create", "deployment", "web", "--image=example.test/web:1")
		c.h.Eventually(func() error { return host.Missing(c.Kubectl("get", "pods"), "web-") })
	})
}
