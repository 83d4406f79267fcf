package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/test/framework/host"
)

func TestValidateAgreesWithARunningAgent(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		pod := func(name, more string) string {
			return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec:\n  containers:\n  - name: app\n    image: %s\n%s", name, h.Registry.Workload(), more)
		}
		const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\n"
		unreadable := map[string]string{
			"misspelt.yaml": pod("misspelt", "    comand: [x]\n"), "invalid.yaml": pod("invalid", "    imagePullPolicy: Often\n"),
			"tabs.yaml": pod("tabs", "\targs: []\n"), "empty.yaml": "", "cut.json": `{"apiVersion": "v1",`,
			"long.yaml": pod(strings.Repeat("n", 250), ""), "base64.yaml": secret + "data: {password: hunter2!}\n",
		}
		refused := map[string]string{
			"csi":        "  volumes: [{name: v, csi: {driver: d}}]\n",
			"sysctl":     "  securityContext: {sysctls: [{name: kernel.msgmax, value: '1'}]}\n",
			"capability": "    securityContext: {capabilities: {add: [NET_ADMN]}}\n",
		}
		waiting := map[string]string{
			"no-object": "    envFrom: [{configMapRef: {name: absent}}]\n",
			"no-key":    "    env: [{name: A, valueFrom: {secretKeyRef: {name: login, key: absent}}}]\n",
		}
		write := func(file, text string) { h.Write(filepath.Join(host.ManifestDir, file), text) }
		for file, text := range unreadable {
			write(file, text)
		}
		for _, pods := range []map[string]string{refused, waiting} {
			for name, more := range pods {
				write(name+".yaml", pod(name, more))
			}
		}
		evidence := "    volumeMounts: [{name: e, mountPath: /evidence}]\n  volumes: [{name: e, hostPath: {path: " + h.Evidence.Dir + "}}]\n"
		good := pod("good", "    envFrom: [{secretRef: {name: login}}]\n    securityContext: {capabilities: {add: [NET_ADMIN]}}\n"+evidence)
		write("good.YML", "\uFEFF"+strings.ReplaceAll(good+"---\n"+secret+"stringData: {password: hunter2}\n", "\n", "\r\n"))
		write("ignored.yaml", pod("ignored", evidence+"  schedulerName: mine\n"))
		write("twin.yaml", good)
		write("notes.txt", "not: [yaml")

		// It runs as nobody, before there is an agent, and beside a configuration that only root may read.
		h.Shell(`cp "$1" /run/agent; install -m 600 /dev/null /etc/berth/agent.yaml`, host.Program("berth-agent"))
		validation := h.Start("setpriv", "--reuid=65534", "/run/agent", "validate", host.ManifestDir)
		host.Equal(h, "exit code", validation.Wait(), 1)
		h.Lacks(validation.Output(), "hunter2")
		said := func(file string) (severities, text string) {
			for _, match := range regexp.MustCompile(`(?m)/`+regexp.QuoteMeta(file)+`(?::(\d+))?: (\w+): (.*)$`).FindAllStringSubmatch(validation.Output(), -1) {
				severities, text = severities+match[2], match[3]
			}
			return severities, text
		}
		expect := func(file, want string) string {
			h.T.Helper()
			got, text := said(file)
			host.Equal(h, "the result for "+file, got, want)
			return text
		}

		h.StartAgent()
		for file := range unreadable {
			h.Contains(h.AwaitFile(file, desired.Failing).Error, expect(file, "error"))
		}
		for name := range refused {
			_, why, _ := strings.Cut(expect(name+".yaml", "error"), ": ")
			h.AwaitPod(name, func(pod *v1.Pod) bool {
				return pod.Status.Phase != v1.PodRunning && strings.Contains(pod.Status.Message, why)
			})
		}
		for name := range waiting {
			h.Contains(expect(name+".yaml", "warning"), "absent")
			h.Contains(h.AwaitWaiting(name, "CreateContainerConfigError"), "absent")
		}
		expect("good.YML", "")
		h.AwaitReady("good")
		h.Contains(strings.Join(h.AwaitFile("ignored.yaml", desired.OK).Warnings, ""), expect("ignored.yaml", "warning"))
		h.AwaitReady("ignored")
		h.Contains(expect("twin.yaml", "warning"), "duplicate", "good.YML:3 defines it first")
		h.Contains(strings.Join(h.AwaitFile("twin.yaml", desired.OK).Warnings, ""), "duplicate", "good.YML defines it first")
		h.Contains(expect("notes.txt", "note"), h.AwaitFile("notes.txt", desired.Ignored).Reason)

		h.Contains(h.Shell(`cd "$1"; /run/agent validate - <ignored.yaml; /run/agent validate --strict good.YML
			/run/agent validate --strict ignored.yaml || echo "strict: $?"; /run/agent validate absent.yaml || echo "absent: $?"`, host.ManifestDir),
			"stdin:10: warning: spec.schedulerName", "0 errors, 0 warnings in 1 file with 1 pod and 1 other object.", "strict: 1", "absent.yaml: error: no such file", "absent: 1")
	})
}
