package faults

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/faults/history"
	"berth/test/framework/host"
)

// carriedTraffic has each node's assigned resident use what the helper carries: it resolves a name, and prints.
type carriedTraffic struct {
	*cluster
	steps []func(context.Context)
}

// newCarriedTraffic takes each step once, so that a census afterwards has the files that they open.
func newCarriedTraffic(c *cluster) *carriedTraffic {
	service, err := c.client.CoreV1().Services(metav1.NamespaceDefault).Get(c.h.T.Context(), webApp, metav1.GetOptions{})
	c.h.Must(err)
	t := &carriedTraffic{cluster: c}
	for _, node := range c.nodes {
		pod, printed := resident+node.Name, 0
		t.steps = append(t.steps,
			func(context.Context) { t.lookUp(pod, node.Name, service.Spec.ClusterIP) },
			func(context.Context) {
				printed++
				t.print(pod, node.Name, printed)
			})
	}
	for _, step := range t.steps {
		step(c.h.T.Context())
	}
	c.settle(t.checkOutput)
	return t
}

func (t *carriedTraffic) start() (stop func()) { return t.repeat(100*time.Millisecond, t.steps...) }

func (t *carriedTraffic) lookUp(pod, node, want string) {
	lookup := history.Lookup{Pod: pod, Node: node, Call: time.Now()}
	if got, err := t.h.Evidence.Try(workloadName(pod, mainContainer), "resolve-once", webApp+".default.svc.cluster.local."); err != nil || got != want {
		lookup.Problem = fmt.Sprintf("it got %q, and not %s", got, want)
	}
	lookup.Return = time.Now()
	t.record.add(func(h *history.History) { h.Lookups = append(h.Lookups, lookup) })
}

func (t *carriedTraffic) print(pod, node string, number int) {
	line := history.Line{Pod: pod, Node: node, Number: number, Call: time.Now()}
	if _, err := t.h.Evidence.Try(workloadName(pod, mainContainer), "print", fmt.Sprint(number, "-", number)); err != nil {
		line.Problem = err.Error()
	}
	line.Return = time.Now()
	t.record.add(func(h *history.History) { h.Lines = append(h.Lines, line) })
}

// checkOutput must not run beside the traffic.
func (t *carriedTraffic) checkOutput() []history.Breach {
	whole, logs := regexp.MustCompile(`line (\d{8}) x{85}(\n|$)`), map[string][]int{}
	for _, node := range t.nodes {
		// An error's text is a fragment like any other.
		pod, end := resident+node.Name, 0
		text, _ := node.Try(host.Program("berth-agent"), "logs", "default/"+pod)
		for _, match := range whole.FindAllStringSubmatchIndex(text, -1) {
			if match[0] > end {
				logs[pod] = append(logs[pod], history.Fragment)
			}
			number, _ := strconv.Atoi(text[match[2]:match[3]])
			logs[pod], end = append(logs[pod], number), match[1]
		}
		if end < len(text) {
			logs[pod] = append(logs[pod], history.Fragment)
		}
	}
	return history.CheckOutput(t.record.snapshot(), logs)
}
