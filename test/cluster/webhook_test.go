package cluster

import (
	"encoding/base64"
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"berth/test/framework/host"
)

const webhookService = `
apiVersion: v1
kind: Secret
metadata: {name: tls}
data: {tls.crt: %[1]s, tls.key: %[2]s}
---
apiVersion: v1
kind: Service
metadata: {name: hook}
spec: {selector: {app: hook}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: hook}
webhooks:
- name: hook.example.test
  clientConfig: {service: {namespace: default, name: hook}, caBundle: %[1]s}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]
  sideEffects: None
  admissionReviewVersions: [v1]
`

func webhookPod(h *host.Host, name string, hostNetwork bool) *v1.Pod {
	container := h.Container(name, "run", "--webhook=8443")
	container.VolumeMounts = append(container.VolumeMounts, v1.VolumeMount{Name: "tls", MountPath: "/tls"})
	pod := h.Pod(name, container)
	pod.Labels = map[string]string{"app": "hook"}
	pod.Spec.HostNetwork = hostNetwork
	pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: "tls", VolumeSource: v1.VolumeSource{Secret: &v1.SecretVolumeSource{SecretName: "tls"}}})
	return pod
}

func TestAWebhookIsReachedWithoutARouteAndCanBeDeletedAfterARestart(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		node, _ := h.AddNodeBehindNAT("home", host.Containerd)
		plane := h.StartControlPlane()
		node.Join(plane)
		chain, key, err := cert.GenerateSelfSignedCertKey("hook.default.svc", nil, nil)
		h.Must(err)
		plane.KubectlWith(fmt.Sprintf(webhookService, base64.StdEncoding.EncodeToString(chain), base64.StdEncoding.EncodeToString(key)), "create", "-f", "-")
		write := func() error {
			_, err := plane.Client.CoreV1().ConfigMaps("default").Create(t.Context(), &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "one"}}, metav1.CreateOptions{})
			return err
		}
		awaitRefusal := func(text string) { h.Eventually(func() error { return host.Missing(fmt.Sprint(write()), text) }) }

		for name, hostNetwork := range map[string]bool{"own-network": false, "host-network": true} {
			plane.KubectlWith(host.JSON(h, webhookPod(h, name, hostNetwork)), "create", "-f", "-")
			awaitRefusal(`"hook.example.test" denied the request: refused by ` + name)
			// The pod still runs, and the connection to it is still open.
			plane.Kubectl("label", "pod", name, "app-")
			awaitRefusal(`no endpoints available for service "hook"`)
		}

		everything := `[{"op": "replace", "path": "/webhooks/0/rules/0", "value": {"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"]}}]`
		plane.Kubectl("patch", "validatingwebhookconfiguration", "hook", "--type=json", "-p", everything)
		plane.Restart(func() {})
		h.Contains(fmt.Sprint(write()), `failed calling webhook "hook.example.test"`)
		plane.Kubectl("delete", "validatingwebhookconfiguration", "hook")
		h.Must(write())
	})
}
