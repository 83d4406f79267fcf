package apps

import (
	"fmt"
	"os/exec"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"

	"berth/test/framework/host"
)

// shellImage is busybox, whose shell runs the one argument.
func shellImage(h *host.Host) string {
	h.T.Helper()
	path, err := exec.LookPath("busybox")
	h.Must(err)
	busybox := []byte(h.Read(path))
	return h.Registry.Push("shell:1", registryv1.Config{Entrypoint: []string{"/bin/sh", "-c"}, Env: []string{"PATH=/bin"}},
		map[string][]byte{"/bin/sh": busybox, "/bin/busybox": busybox, "/tmp/": nil})
}

const idle = `trap 'exit 0' TERM; busybox sleep 86400 & wait`

// serves answers with a text, which may have the shell's variables, on port 8080.
func serves(text string) string {
	return `echo "` + text + `" >/tmp/index.html; busybox httpd -p 8080 -h /tmp; ` + idle
}

// pod is the metadata and the spec of one with the label app=NAME. inContainer and inSpec are more fields, each with a comma before it.
func pod(name, image, script, inContainer, inSpec string) string {
	return fmt.Sprintf(`metadata: {name: %[1]s, labels: {app: %[1]s}}, spec: {containers: [{name: main, image: %q, args: [%q] %s}] %s}`, name, image, script, inContainer, inSpec)
}

func barePod(pod string) string { return "---\n{apiVersion: v1, kind: Pod, " + pod + "}\n" }

// workload is a Deployment, a StatefulSet or a DaemonSet.
func workload(kind, name, pod, inSpec string) string {
	return fmt.Sprintf("---\n{apiVersion: apps/v1, kind: %s, metadata: {name: %[2]s}, spec: {selector: {matchLabels: {app: %[2]s}}, template: {%s} %s}}\n", kind, name, pod, inSpec)
}

func job(name, pod string) string {
	return fmt.Sprintf("---\n{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {backoffLimit: 0, ttlSecondsAfterFinished: 0, template: {%s}}}\n", name, pod)
}

// service leads from a port to 8080 of the pods with the label app=NAME.
func service(name string, port int, inSpec string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %[1]s}, spec: {selector: {app: %[1]s}, ports: [{port: %d, targetPort: 8080}] %s}}\n", name, port, inSpec)
}

func claim(name string) string {
	return "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + name + "}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}\n"
}

const (
	mountsData = ", volumeMounts: [{name: data, mountPath: /data}]"
	runsOnce   = ", restartPolicy: Never"
)

func dataFrom(source string) string { return ", volumes: [{name: data, " + source + "}]" }

// inPod runs a script in a pod or a workload.
func inPod(h *host.Host, target, script string) string {
	h.T.Helper()
	return h.Run(host.Program("berth-agent"), "exec", target, "--", "/bin/sh", "-c", script)
}

func fetchIn(h *host.Host, target, url string) string {
	h.T.Helper()
	return inPod(h, target, "busybox wget -q -O - "+url)
}
