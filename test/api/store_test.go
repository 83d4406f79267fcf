package api

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"berth/test/framework/host"
)

func TestSecretsAreEncryptedInEtcd(t *testing.T) {
	onBoth(t, func(c *cluster) {
		const password = "correct-horse-battery"
		encoded := base64.StdEncoding.EncodeToString([]byte(password))
		c.Kubectl("create", "secret", "generic", "db", "--save-config", "--from-literal=password="+password)
		c.Kubectl("create", "configmap", "db", "--from-literal=user=plain-to-see")
		contents := c.storeContents()
		c.h.Contains(contents, "plain-to-see", "/registry/secrets/default/db=k8s:enc:")
		c.h.Lacks(contents+c.Output(), password, encoded)

		c.Restart(func() {
			c.h.Shell(`cd "$1/keys"; mv secrets.key good; head -c 32 /dev/urandom >secrets.key`, c.Dir)
			refusedToRun(c.h, 1, c.Flags, "encrypted with another key")
			c.h.Shell(`cd "$1/keys"; mv good secrets.key`, c.Dir)
		})
		host.Equal(c.h, "password", c.field("secret/db", ".data.password"), encoded)
	}, "--log-level=debug")
}

func TestHistoryIsCompactedAndEventsExpire(t *testing.T) {
	onBoth(t, func(c *cluster) {
		quiet := c.watch(c.pods(), metav1.ListOptions{FieldSelector: "spec.nodeName=a"})
		events := c.Client.CoreV1().Events("default")
		expiry := c.watch(events, metav1.ListOptions{})
		kept := create(c, c.configMaps(), &v1.ConfigMap{ObjectMeta: named("kept")})
		create(c, events, &v1.Event{ObjectMeta: named("brief"), InvolvedObject: v1.ObjectReference{Namespace: "default"}})
		c.expect(expiry, watch.Added, "brief")
		c.expect(expiry, watch.Deleted, "brief")

		store := c.store()
		c.h.Eventually(func() error {
			if _, err := store.Get(c.ctx, "/", clientv3.WithRev(c.revision(kept.ResourceVersion))); !errors.Is(err, rpctypes.ErrCompacted) {
				return fmt.Errorf("the revision is not compacted: %v", err)
			}
			return nil
		})
		c.h.Must(errorOf(c.configMaps().Get(c.ctx, "kept", metav1.GetOptions{})))
		create(c, c.pods(), newPod("next", "a"))
		c.expect(quiet, watch.Added, "next")
	}, "--etcd-compaction-interval=200ms", "--event-ttl=1s")
}

func TestAQuietWatchGetsABookmarkToResumeFrom(t *testing.T) {
	onBoth(t, func(c *cluster) {
		// A bookmark comes each minute, and two seconds before a watch times out.
		options := metav1.ListOptions{FieldSelector: "spec.nodeName=a", AllowWatchBookmarks: true, TimeoutSeconds: new(int64(4))}
		var other int64
		var bookmark string
		c.h.Eventually(func() error {
			watcher, pod := c.watch(c.pods(), options), newPod(fmt.Sprint("after-", other), "b")
			other = c.revision(create(c, c.pods(), pod).ResourceVersion)
			for event := c.next(watcher); event.Type == watch.Bookmark; event = c.next(watcher) {
				bookmark = event.Object.(*v1.Pod).ResourceVersion
				if c.revision(bookmark) >= other {
					return nil
				}
			}
			return errors.New("no bookmark has passed the other node's pod")
		})
		create(c, c.pods(), newPod("own", "a"))
		c.expect(c.watch(c.pods(), metav1.ListOptions{FieldSelector: "spec.nodeName=a", ResourceVersion: bookmark}), watch.Added, "own")
		c.expectExpired(strconv.FormatInt(other+1000, 10))
	})
}

func TestAWatchBeginsWhileNothingIsWritten(t *testing.T) {
	onBoth(t, func(c *cluster) {
		// Each last write leaves the ConfigMaps' cache behind etcd, and another watch waiting for the next revision.
		create(c, c.configMaps(), &v1.ConfigMap{ObjectMeta: named("old")})
		last := create(c, c.pods(), newPod("first", "a"))
		c.watch(c.Client.CoreV1().Events("default"), metav1.ListOptions{ResourceVersion: last.ResourceVersion})
		c.expect(c.watch(c.configMaps(), ownConfigMaps()), watch.Added, "old")

		if c.etcd != nil {
			pods := c.watch(c.pods(), metav1.ListOptions{ResourceVersion: last.ResourceVersion})
			create(c, c.pods(), newPod("second", "a"))
			c.expect(pods, watch.Added, "second")
			c.etcd.Stop(syscall.SIGKILL)
			c.etcd = c.h.StartEtcd()
			c.expect(c.watch(c.configMaps(), ownConfigMaps()), watch.Added, "old")
		}
	})
}

// expectExpired requires that a watch of the ConfigMaps cannot resume from a version.
func (c *cluster) expectExpired(version string) {
	c.h.T.Helper()
	watcher, err := c.configMaps().Watch(c.ctx, metav1.ListOptions{ResourceVersion: version})
	if err == nil {
		defer watcher.Stop()
		err = apierrors.FromObject(c.next(watcher).Object)
	}
	c.fails(err, apierrors.IsResourceExpired)
}

func TestAnExternalEtcdIsReachedOverMutualTLS(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		const url = "https://127.0.0.1:2379"
		certificate, key := selfSigned(h)
		h.StartEtcd("--listen-client-urls="+url, "--advertise-client-urls="+url,
			"--cert-file="+certificate, "--key-file="+key, "--client-cert-auth", "--trusted-ca-file="+certificate)
		flags := []string{"--etcd-servers=" + url, "--etcd-cafile=" + certificate, "--etcd-certfile=" + certificate, "--etcd-keyfile=" + key}
		refusedToRun(h, 1, append(flags[:3:3], "--etcd-keyfile=/missing"), "/missing", "--etcd-keyfile")
		c := start(h, flags...)
		h.Contains(c.Kubectl("create", "configmap", "one"), "created")
		h.Lacks(h.Run("ls", c.Dir), "etcd")
	})
}

func TestReadinessFollowsEtcd(t *testing.T) {
	onExternal(t, func(c *cluster) {
		watcher := c.watch(c.configMaps(), ownConfigMaps())
		create(c, c.configMaps(), &v1.ConfigMap{ObjectMeta: named("before")})
		c.expect(watcher, watch.Added, "before")
		c.etcd.Stop(syscall.SIGKILL)
		c.kubectlFails("", words("get --raw /readyz"), "[-]etcd failed")
		host.Equal(c.h, "liveness", c.Kubectl("get", "--raw", "/livez"), "ok")
		c.etcd = c.h.StartEtcd()
		create(c, c.configMaps(), &v1.ConfigMap{ObjectMeta: named("after")})
		c.expect(watcher, watch.Added, "after")

		c.etcd.Stop(syscall.SIGKILL)
		host.Equal(c.h, "exit code without etcd", c.Stop(syscall.SIGTERM), 0)
	})
}
