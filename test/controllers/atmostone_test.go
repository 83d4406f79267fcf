package controllers

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

// startSingletonsOnB returns the pod of each app that must never run twice. The app "plain" promises nothing.
func (c *cluster) startSingletonsOnB() (pods map[string]string) {
	c.Kubectl("cordon", "a")
	for app, grace := range map[string]int64{"solo": 1, "hasty": 0, "rolled": 1, "unset": 1, "plain": 2} {
		d := c.rolling(app, 1, 1, 0)
		d.Spec.Template.Spec.TerminationGracePeriodSeconds = &grace
		if app != "plain" {
			d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
		}
		apply(c, d)
	}
	// It is killed, as an exit with 0 would complete the Job.
	job := c.job("batch", "run", "--linger=1m")
	job.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(0))
	// The policy makes the Job wait for failure, and spares the test its back-off.
	job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action: batchv1.PodFailurePolicyActionIgnore, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: v1.DisruptionTarget}},
	}}}
	apply(c, job)
	member := c.statefulSet("member", 1)
	member.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(0))
	apply(c, member)
	pods = map[string]string{}
	for _, app := range []string{"solo", "hasty", "rolled", "unset", "batch", "member", "plain"} {
		pods[app] = c.replicaOn("b", c.awaitReady(app, 1))
		c.h.Evidence.Await(pods[app] + " start")
	}
	c.Kubectl("uncordon", "a")
	return pods
}

func TestALostPodIsNotReplacedAgainstAPromiseOfAtMostOne(t *testing.T) {
	t.Parallel()
	for name, wayOut := range map[string]func(*cluster){
		"the_node_returns":    func(c *cluster) { c.b.Reconnect() },
		"the_node_is_deleted": func(c *cluster) { c.Kubectl("delete", "node", "b") },
		"out_of_service":      func(c *cluster) { c.Kubectl("taint", "node", "b", v1.TaintNodeOutOfService+"=nodeshutdown:NoExecute") },
	} {
		t.Run(name, func(t *testing.T) {
			onClusterWith(t, []string{fastHeartbeat}, func(c *cluster) {
				h, lost := c.h, c.startSingletonsOnB()
				c.b.Disconnect()
				// These come before the node is known to be silent.
				c.setVersion("rolled", "2")
				c.Kubectl("delete", "replicaset", "-l", "app=unset")
				// It has the longest grace period, so it would be the last to be removed by force.
				c.pods.AwaitGone(lost["plain"])
				c.awaitReady("plain", 1)
				delete(lost, "plain")
				for app, pod := range lost {
					if pods := namesOf(c.podsOf(app)); !slices.Equal(pods, []string{pod}) {
						h.T.Fatalf("%s has the pods %v, and should have only %s", app, pods, pod)
					}
					h.Contains(c.podNow(pod).Status.Message, app, "until the node returns, is deleted, or gets the taint "+v1.TaintNodeOutOfService)
					host.Equal(h, "starts of "+app, c.startsOf(app), 1)
					h.Evidence.Expect(0, pod+" gone")
				}

				wayOut(c)
				for app, pod := range lost {
					// A StatefulSet's pod comes back under its own name.
					h.Eventually(func() error { return host.Missing(fmt.Sprint(c.startsOf(app)), "2") })
					successor := c.awaitReady(app, 1)[0].Name
					started := h.Evidence.AwaitNth(successor+" start", h.Evidence.Count(successor+" start"))
					host.Equal(h, "starts of "+app, c.startsOf(app), 2)
					if name == "the_node_returns" {
						host.Equal(h, fmt.Sprintf("whether %s had ended before its successor started", pod), h.Evidence.Await(pod+" gone").Before(started), true)
					}
				}
			}, shortGrace, "--pod-eviction-timeout=0")
		})
	}
}

// startsOf counts what the app's own processes have reported, on any node.
func (c *cluster) startsOf(app string) (count int) {
	for _, event := range c.h.Evidence.All() {
		if strings.HasPrefix(event.Name, app+"-") && event.What == "start" {
			count++
		}
	}
	return count
}
