package programs

import (
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"

	"berth/test/framework/host"
)

const redisPod = `
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  terminationGracePeriodSeconds: 600
  containers:
    - name: redis
      image: IMAGE
      args: [--save, '3600 1']
      startupProbe: {tcpSocket: {port: 6379}}
      readinessProbe: {exec: {command: [redis-cli, ping]}, timeoutSeconds: 30}
      lifecycle:
        postStart: {exec: {command: [sh, -ec, 'until redis-cli -e incr starts; do sleep 0.05; done; echo counted']}}
        preStop: {exec: {command: [sh, -ec, 'redis-cli info; echo counting; redis-cli incr stops']}}
`

// redis writes its data only when it gets its signal, so this also shows that the signal comes, and after the hook.
func TestRedisKeepsItsDataThroughARestart(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		// As in its official image, the data is in a VOLUME.
		config := registryv1.Config{Entrypoint: []string{"redis-server"}, WorkingDir: "/data", Volumes: map[string]struct{}{"/data": {}}}
		apply(h, pushImage(h, config, map[string][]byte{"/data/": nil}, "redis-server", "redis-cli"), redisPod)
		awaitRestarts(h, 0)
		awaitLogs(h, "Ready to accept connections")
		host.Equal(h, "set", berth(h, "exec", "app", "--", "redis-cli", "set", "greeting", "hello"), "OK")

		berth(h, "restart", "app")
		restarted := awaitRestarts(h, 1)
		host.Equal(h, "exit code", restarted.Status.ContainerStatuses[0].LastTerminationState.Terminated.ExitCode, 0)
		h.Contains(berth(h, "logs", "app", "--previous"), "Received SIGTERM", "DB saved on disk")
		host.Equal(h, "the data", berth(h, "exec", "app", "--", "redis-cli", "mget", "greeting", "starts", "stops"), "hello\n2\n1")
		remove(h)
		h.AwaitClean()
	})
}
