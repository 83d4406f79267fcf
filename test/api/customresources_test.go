package api

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berth/test/framework/host"
)

const (
	widgetsPath       = "/apis/example.test/v1/namespaces/shop/widgets"
	widgetsDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {plural: widgets, kind: Widget, shortNames: [wd]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}
    additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size}]
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer, description: How large it is.}}}}}}
`
)

func (c *cluster) defineWidgets() {
	c.Kubectl(words("create namespace shop")...)
	c.KubectlWith(widgetsDefinition, words("apply -f -")...)
	c.Kubectl(words("wait --for=condition=Established crd/widgets.example.test")...)
}

func (c *cluster) postWidget(to *host.ControlPlane, name, spec string) error {
	body := fmt.Appendf(nil, `{"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": %q}, "spec": %s}`, name, spec)
	return to.Client.CoreV1().RESTClient().Post().AbsPath(widgetsPath).SetHeader("Content-Type", "application/json").Body(body).Do(c.ctx).Error()
}

func TestKubectlWorksWithACustomResourceWhichABackupHolds(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h := c.h
		c.defineWidgets()
		const widget = "{apiVersion: example.test/v1, kind: Widget, metadata: {name: one, namespace: shop}, spec: {size: 2}}"
		c.kubectlFails("---\n"+strings.Replace(widget, "size", "sise", 1), words("apply -f -"), `unknown field "spec.sise"`)
		c.KubectlWith("---\n"+widget, words("apply -f -")...)
		c.Kubectl(words("scale -n shop wd/one --replicas=4")...)
		h.Contains(c.Kubectl(words("explain widget.spec.size")...), "How large it is.")

		file := h.Dir + "/backup.db"
		c.Command("snapshot", "save", file)
		c.reinstall()
		c.Restart(func() { c.Command("snapshot", "restore", file) })
		// It is served from the first request on.
		host.Equal(h, "the table", columns(c.Kubectl(words("get wd -n shop")...)), "NAME SIZE one 4")
		c.Kubectl(words("delete crd widgets.example.test")...)
		h.Lacks(c.storeContents(), "example.test")
	})
}

func TestCustomResourcesHoldAcrossServers(t *testing.T) {
	onExternal(t, func(c *cluster) {
		h := c.h
		servers := []*host.ControlPlane{c.ControlPlane, c.startSecond(apiAlone)}
		c.defineWidgets()
		c.Kubectl(words("create quota -n shop widgets --hard=count/widgets.example.test=10")...)
		servers[1].AwaitKubectl("get --raw /api/v1/resourcequotas?resourceVersion=0", `"count/widgets.example.test":"10"`)

		// A field that one server has been given is not dropped by the other's very next write.
		patch := `[{"op": "add", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/shape", "value": {"type": "string"}}]`
		h.Must(c.Client.CoreV1().RESTClient().Patch("application/json-patch+json").
			AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.test").Body([]byte(patch)).Do(c.ctx).Error())
		h.Must(c.postWidget(servers[1], "round", `{"shape": "round"}`))
		h.Contains(c.Kubectl("get", "--raw", widgetsPath+"/round"), `"shape":"round"`)

		var creates errgroup.Group
		for i := range 30 {
			creates.Go(func() error {
				if err := c.postWidget(servers[i%2], fmt.Sprint("widget-", i), "{}"); !apierrors.IsForbidden(err) {
					return err
				}
				return nil
			})
		}
		h.Must(creates.Wait())
		host.Equal(h, "widgets", len(words(servers[1].Kubectl(words("get widgets -n shop -o name")...))), 10)
		servers[1].Kubectl(words("delete namespace shop")...)
		h.Lacks(c.storeContents(), "/shop/")
		servers[1].Kubectl(words("delete crd widgets.example.test")...)
		h.Lacks(c.storeContents(), "example.test")
	})
}
