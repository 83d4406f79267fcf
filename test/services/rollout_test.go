package services

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
	"berth/test/framework/load"
)

func TestTheTwoTierExampleDropsNoRequestInTenRolloutsAndADrain(t *testing.T) {
	onCluster(t, func(c *cluster) {
		for _, node := range c.nodes {
			c.h.Must(os.MkdirAll(node.Path(host.RootDir+"/images"), 0o700))
			node.Run(host.Program("mkimage"), "localhost/berth-example-web:1", host.RootDir+"/images/web.tar", host.Program("example-web"))
		}
	}, func(c *cluster) {
		h := c.h
		c.run(c.server("client-a", "none", c.a), c.server("client-c", "none", c.c))
		c.Kubectl("apply", "-f", "../../examples/two-tier/app.yaml")
		settle := func() {
			for _, tier := range []string{"front", "back"} {
				c.Kubectl("rollout", "status", "deployment/"+tier)
			}
		}
		settle()
		loads := map[string]func() string{}
		for _, pod := range []string{"client-a", "client-c"} {
			c.awaitError(c.from(pod), "http://front/", "The back end")
			h.Evidence.Ask(pod, "start-load", "http://front/")
			loads["from "+pod] = func() string { return h.Evidence.Ask(pod, "stop-load", "") }
		}
		for _, node := range c.nodes {
			url := "http://" + node.IP + ":30080/"
			c.awaitError(host.Get, url, "The back end")
			outside := load.Start(func() (string, error) { return host.Get(url) })
			loads["through "+node.Name] = func() string { return outside.Stop().String() }
		}
		for range 10 {
			c.Kubectl("rollout", "restart", "deployment/front", "deployment/back")
			settle()
		}
		// With no disruption budgets, a drain takes all of a node's pods at once. So each tier must also run elsewhere.
		for _, tier := range []string{"front", "back"} {
			h.Eventually(func() error {
				if nodes := c.Kubectl("get", "pods", "-l", "app="+tier, "-o", "jsonpath={.items[*].spec.nodeName}"); len(strings.Fields(nodes)) != 2 || nodes == "b b" {
					return fmt.Errorf("%s runs on %s", tier, nodes)
				}
				return nil
			})
		}
		h.Contains(c.Kubectl("drain", "b"), "evicted")
		settle()
		for name, stop := range loads {
			report, got := stop(), load.Result{}
			_, err := fmt.Sscanf(report, load.Format, &got.Sent, &got.Failed, &got.Answers)
			h.Must(err)
			// Each pair of pods gives another page.
			t.Log(name, report)
			if got.Failed > 0 || got.Sent < 200 || got.Answers < 20 {
				t.Errorf("%s: %s", name, report)
			}
		}
		h.Lacks(c.Kubectl("get", "events"), "DrainIncomplete")
	})
}

func TestAPodIsStoppedOnlyOnceItGetsNoNewConnections(t *testing.T) {
	onCluster(t, nil, func(c *cluster) {
		h := c.h
		web := c.expose("web", "web", nil).Spec.ClusterIP
		hooked := func(name, app string) *v1.Pod {
			pod := c.server(name, app, c.a, "--stubborn")
			pod.Spec.Containers[0].Lifecycle = &v1.Lifecycle{PreStop: &v1.LifecycleHandler{Exec: &v1.ExecAction{Command: []string{"/workload", "preStop"}}}}
			return pod
		}
		remove := func(name string, grace int64) time.Time {
			began := time.Now()
			h.Must(c.pods.Delete(t.Context(), name, *metav1.NewDeleteOptions(grace)))
			return began
		}
		c.run(hooked("first", "web"), hooked("second", "spare"), hooked("loner", "none"), c.server("stays", "spare", c.b))
		c.awaitAnswers(c.c.Get, "http://"+web+"/name", "first")
		var open net.Conn
		h.Must(c.c.InNetwork(func() (err error) {
			open, err = net.Dial("tcp", web+":80")
			return err
		}))
		c.Kubectl("label", "pods", "-l", "app=spare", "app=web", "--overwrite")

		// A node that is slow to hear of the deletion holds the pod up until it has.
		c.c.Agent.Signal(syscall.SIGSTOP)
		remove("first", 60)
		c.pods.Await("first", func(pod *v1.Pod) bool { return strings.Contains(pod.Status.Message, "waits for the nodes") })
		remove("loner", 60)
		h.Evidence.Await("loner SIGTERM")
		h.Evidence.Expect(0, "first.preStop start")
		c.c.Agent.Signal(syscall.SIGCONT)
		h.Evidence.Await("first.preStop start")
		for _, node := range c.nodes {
			h.Must(answers(node.Get, "http://"+web+"/name", "second", "stays"))
		}
		h.Evidence.Await("first SIGTERM")
		_, err := io.WriteString(open, "GET /name HTTP/1.0\r\n\r\n")
		h.Must(err)
		response, err := http.ReadResponse(bufio.NewReader(open), nil)
		h.Must(err)
		name, _ := io.ReadAll(response.Body)
		host.Equal(h, "the answer on a connection from before", string(name), "first")

		// A static pod is listed under its mirror's UID, and waits all the same.
		static := hooked("static", "fixed")
		static.Spec.NodeName = ""
		c.a.Apply(static)
		fixed := "http://" + c.expose("fixed", "fixed", nil).Spec.ClusterIP + "/name"
		c.awaitAnswers(c.a.Get, fixed, "static")
		c.awaitAnswers(c.c.Get, fixed, "static")
		c.c.Agent.Signal(syscall.SIGSTOP)
		c.a.Delete("static")
		c.AwaitKubectl("get pods -l app=fixed -o yaml", "waits for the nodes")
		c.awaitError(c.a.Get, fixed, "connection refused")
		h.Evidence.Expect(0, "static.preStop start")
		c.c.Agent.Signal(syscall.SIGCONT)
		h.Evidence.Await("static.preStop start")

		// A dead node holds it up for half of the grace period at most, which it does not lengthen.
		c.c.Disconnect()
		began := remove("second", 6)
		hook, gone := h.Evidence.Await("second.preStop start").Sub(began), h.Evidence.Await("second gone").Sub(began)
		if hook < 3*time.Second || gone < 6*time.Second || gone > 8900*time.Millisecond {
			t.Errorf("the hook came after %s, and the end after %s", hook, gone)
		}
		c.AwaitKubectl("get events --field-selector=reason=DrainIncomplete", "pod/second", "such as c")
		h.Lacks(c.Kubectl("get", "events", "--field-selector=reason=DrainIncomplete"), "pod/first")
	}, "--drain-timeout=1m")
}
