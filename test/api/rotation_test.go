package api

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

const firstKeysPrefix = "k8s:enc:berth:v1:"

func password(server *host.ControlPlane, secret string) string {
	return server.Kubectl("get", "secret", secret, "-o", "go-template={{base64decode .data.password}}")
}

func whoHas(server *host.ControlPlane, token string) string {
	output, _ := server.TryKubectl("", "auth", "whoami", "--token="+token)
	return output
}

func TestRotatedKeysHoldOnEveryServer(t *testing.T) {
	onExternal(t, func(c *cluster) {
		h, second := c.h, c.startSecond(apiAlone)
		h.Run("cp", "-a", c.Dir+"/keys", h.Dir+"/old-keys")
		c.Kubectl(words("create secret generic before --from-literal=password=hunter2")...)
		c.Kubectl(words("create serviceaccount app")...)
		firstToken := second.Kubectl(words("create token app")...)

		h.Contains(c.Command("key", "rotate", "secrets"), "1 were encrypted again")
		second.Kubectl(words("create secret generic after --from-literal=password=hunter3")...)
		h.Lacks(c.storeContents(), firstKeysPrefix, "hunter")
		host.Equal(h, "the Secrets", password(second, "before")+password(c.ControlPlane, "after"), "hunter2hunter3")

		second.Command("key", "rotate", "tokens")
		secondToken := c.Kubectl(words("create token app")...)
		h.Contains(whoHas(c.ControlPlane, firstToken), "default:app")
		h.Contains(whoHas(second, secondToken), "default:app")
		c.Command("key", "rotate", "tokens", "--overlap=0")
		h.Contains(whoHas(second, firstToken), "Unauthorized")
		h.Contains(whoHas(second, secondToken), "Unauthorized")
		h.Contains(whoHas(second, c.Kubectl(words("create token app")...)), "default:app")

		copied := h.Read(c.Kubeconfig)
		pods := c.watch(c.clientOf(copied, second).CoreV1().Pods("default"), metav1.ListOptions{})
		c.Command("key", "rotate", "admin")
		c.expectEnd(pods)
		for _, server := range []*host.ControlPlane{c.ControlPlane, second} {
			c.fails(c.listPods(c.clientOf(copied, server), "default"), apierrors.IsUnauthorized)
			server.Kubectl("get", "pods")
		}

		// A server that is down would miss the key.
		second.Stop(syscall.SIGKILL)
		output, _ := c.TryCommand("key", "rotate", "secrets")
		h.Contains(output, "127.0.0.1:6444", "rotate again")
		c.Kubectl(words("create secret generic meanwhile --from-literal=password=hunter4")...)
		second.Start()
		host.Equal(h, "the Secret", password(second, "meanwhile"), "hunter4")
		h.Contains(second.Command("key", "rotate", "secrets"), "3 were encrypted again")

		h.Shell(`mkdir -m 700 "$1/third"; cp -a "$1/old-keys" "$1/third/keys"`, h.Dir)
		refusedToRun(h, 1, []string{externalEtcd, "--listen=127.0.0.1:6445", "--data-dir=" + h.Dir + "/third"}, "have been rotated", "copy it again")
	})
}

func TestBackupsFromBeforeAndAfterARotationRestore(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h := c.h
		save := func(name string, flags ...string) string {
			c.Command(append([]string{"snapshot", "save", filepath.Join(h.Dir, name)}, flags...)...)
			return filepath.Join(h.Dir, name)
		}
		restore := func(file string) { c.Restart(func() { c.Command("snapshot", "restore", file) }) }
		c.Kubectl(words("create secret generic login --from-literal=password=hunter2")...)
		before, keylessBefore := save("before"), save("keyless-before", "--without-keys")
		copied := h.Read(c.Kubeconfig)
		for _, key := range []string{"secrets", "secrets", "tokens", "admin"} {
			c.Command("key", "rotate", key)
		}
		after, keylessAfter := save("after"), save("keyless-after", "--without-keys")

		for _, file := range []string{keylessBefore, before, keylessAfter} {
			restore(file)
			host.Equal(h, "the Secret of "+file, password(c.ControlPlane, "login"), "hunter2")
			host.Equal(h, "whether it has the first key", strings.Contains(c.storeContents(), firstKeysPrefix), file != keylessAfter)
			c.fails(c.listPods(c.clientOf(copied, c.ControlPlane), "default"), apierrors.IsUnauthorized)
		}

		// A new machine has only what the file holds.
		for _, file := range []string{before, after} {
			c.Restart(func() {
				h.Run("rm", "-r", c.Dir)
				c.Command("snapshot", "restore", before)
				refusedToRun(h, 1, []string{"snapshot", "restore", keylessAfter}, "older than its last rotation")
				c.Command("snapshot", "restore", file)
			})
			host.Equal(h, "the Secret of "+file, password(c.ControlPlane, "login"), "hunter2")
		}
	})
}
