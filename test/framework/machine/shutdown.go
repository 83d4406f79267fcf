package machine

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/test/framework/host"
)

// CheckShutdown reboots a machine that has joined and has no pods. It leaves none.
func CheckShutdown(m *Machine) {
	// Its hook takes longer than systemd gives a unit.
	slow := Pod("slow", m.stopTimeout()+2)
	slow.Spec.ShareProcessNamespace = new(true)
	stubborn := Pod("stubborn", 0)
	stubborn.Spec.TerminationGracePeriodSeconds, stubborn.Spec.Containers[0].Lifecycle = new(int64(m.stopTimeout()+2)), nil
	stubborn.Spec.Containers[0].Command = Script(`trap 'say term' TERM; say start; busybox sleep 86400 & wait; busybox sleep 1; say lingered; wait`)
	once, retried := Pod("once", 0), Pod("retried", 0)
	once.Spec.RestartPolicy, retried.Spec.RestartPolicy = v1.RestartPolicyNever, v1.RestartPolicyOnFailure
	// The end of each changes the weight of their class, whose slice systemd is about to stop.
	for _, pod := range []*v1.Pod{slow, once} {
		pod.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse("100m")}
	}
	m.Shell(": >/evidence/log")
	m.Apply(slow)
	m.Apply(stubborn)
	m.Create(once)
	m.Create(retried)
	m.AwaitHeadline("Pods: 4 ready")
	for _, pod := range []string{"slow", "stubborn", "once", "retried"} {
		m.AwaitSaid(pod, "start")
	}

	m.Reboot()
	m.AwaitHeadline("Pods: 3 ready, 1 failed")
	m.AwaitSaid("slow", "start hook hooked term kept start")
	m.AwaitSaid("retried", "start hook hooked term kept start")
	m.AwaitSaid("stubborn", "start term lingered start")
	m.ExpectSaid("once", "start hook hooked term")
	_, shutdown, _ := strings.Cut(m.Shell("cat /evidence/log"), " hook\n")
	shutdown, afterwards, _ := strings.Cut(shutdown, "network down")
	m.Check.Lacks(shutdown, "start")
	m.Check.Lacks(afterwards, "term", "hook")
	m.Await("kubectl get pod once -o jsonpath='{.status.phase} {.status.reason}'", "Failed Terminated")
	host.Equal(m.Check, "the exit of a pod that ignores its signal", m.Status("stubborn").ContainerStatuses[0].LastTerminationState.Terminated.ExitCode, 137)
	m.Check.Contains(m.Shell("journalctl -b -1 -u berth-shutdown -o cat"), "every pod has stopped")
	m.Check.Lacks(m.Shell("journalctl -b -1 -u berth-agent -u berth-shutdown -o cat"), ".slice")
	_, afterThePods, _ := strings.Cut(m.Shell("journalctl -b -1 -u berth-shutdown -u 'berth-helper-*' -o cat"), "every pod has stopped")
	m.Check.Contains(afterThePods, "Stopping berth-helper-")

	m.Shell("rm /etc/berth/manifests/*; kubectl delete pod once retried --wait=false")
	m.AwaitHeadline("No pods")
	m.Expect("find /run/systemd/system -name 'docker-*.scope.d'", "")
}

// CheckShutdownWithoutAgent reboots a machine whose agent is stopped, and has a mistake in its configuration.
func CheckShutdownWithoutAgent(m *Machine) {
	m.Apply(Pod("alone", 1))
	m.AwaitSaid("alone", "start")
	m.Shell("systemctl stop berth-agent; cp /etc/berth/agent.yaml /root/; echo 'log-levle: debug' >>/etc/berth/agent.yaml")
	m.Reboot()
	m.ExpectSaid("alone", "start hook hooked term")
	m.Check.Contains(m.Shell("journalctl -b -u berth-agent -o cat"), "log-levle")
	m.Shell("cp /root/agent.yaml /etc/berth/; systemctl restart berth-agent")
	m.AwaitSaid("alone", "start hook hooked term kept start")
	m.Shell("rm /etc/berth/manifests/alone.json")
	m.AwaitHeadline("No pods")
}

// CheckShutdownWithinSystemdsLimit reboots a machine whose pod would take longer than systemd allows the whole shutdown.
func CheckShutdownWithinSystemdsLimit(m *Machine) {
	const dropIn = "/etc/systemd/system/reboot.target.d/short.conf"
	m.Write(dropIn, fmt.Sprintf("[Unit]\nJobTimeoutSec=%d\n", 2*m.stopTimeout()+2))
	m.Shell("systemctl daemon-reload; : >/evidence/log; touch /evidence/hang")
	pod := Pod("endless", 0)
	pod.Spec.Containers[0].Lifecycle.PreStop.Exec.Command = Script("say hook; while [ -e /evidence/hang ]; do busybox sleep 1; done")
	m.Apply(pod)
	m.AwaitSaid("endless", "start")
	m.Reboot()
	m.AwaitSaid("endless", "start hook term kept start")
	m.Check.Contains(m.Shell("cat /evidence/log"), "endless term\nnetwork down")
	m.Shell("rm " + dropIn + " /evidence/hang /etc/berth/manifests/endless.json; systemctl daemon-reload")
	m.AwaitHeadline("No pods")
}
