package programs

import (
	"io"
	"net/http"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"

	"berth/test/framework/host"
)

const nginxPod = `
apiVersion: v1
kind: ConfigMap
metadata: {name: site}
data:
  nginx.conf: |
    daemon off;
    user root;
    pid /tmp/nginx.pid;
    error_log /dev/stderr notice;
    events {}
    http {
      access_log /dev/stdout;
      server {
        listen 80;
        location / { return 200 'hello from nginx\n'; }
        location /download { root /out; limit_rate 100k; }
      }
    }
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  terminationGracePeriodSeconds: 600
  volumes: [{name: out, hostPath: {path: OUT}}, {name: site, configMap: {name: site}}]
  containers:
    - name: nginx
      image: IMAGE
      volumeMounts: [{name: out, mountPath: /out}, {name: site, mountPath: /etc/nginx}]
      ports: [{name: http, containerPort: 80, hostPort: 8080}]
      startupProbe: {tcpSocket: {port: http}}
      readinessProbe: {httpGet: {port: http, path: /ready}}
      livenessProbe: {exec: {command: [curl, --fail, 'http://127.0.0.1/alive']}, periodSeconds: 1, timeoutSeconds: 30}
      lifecycle:
        postStart: {exec: {command: [curl, --fail, --retry, '30', --retry-delay, '1', --retry-connrefused, 'http://127.0.0.1/warm-up']}}
        preStop: {exec: {command: [sh, -ec, 'curl --verbose http://127.0.0.1/drain; touch /out/drained']}}
`

func TestNginxServesFromStartToStop(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		// As in its official image, nginx stops gracefully on SIGQUIT.
		config := registryv1.Config{Cmd: []string{"nginx"}, StopSignal: "SIGQUIT"}
		out := apply(h, pushImage(h, config, map[string][]byte{"/var/lib/nginx/": nil, "/var/log/nginx/": nil}, "nginx", "curl"), nginxPod)
		awaitRestarts(h, 0)
		page, err := h.Get("http://127.0.0.1:8080/")
		h.Must(err)
		host.Equal(h, "the page", page, "hello from nginx\n")
		awaitLogs(h, "start worker process", "GET /warm-up", "GET /ready", "GET /alive")
		h.Contains(berth(h, "exec", "app", "--", "nginx", "-t"), "test is successful")

		const size = 300_000
		h.Write(out+"/download", string(make([]byte, size)))
		download, err := http.Get("http://127.0.0.1:8080/download")
		h.Must(err)
		remove(h)
		received, err := io.Copy(io.Discard, download.Body)
		h.Must(err)
		h.Must(download.Body.Close())
		host.Equal(h, "bytes of a download across the stop", received, size)
		h.AwaitClean()
		h.Run("ls", out+"/drained")
	})
}
