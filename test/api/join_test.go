package api

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"berth/internal/trust"
	"berth/test/framework/host"
)

func TestATokenLetsANodeJoinAndNothingElse(t *testing.T) {
	onBoth(t, func(c *cluster) {
		h, key := c.h, newKey(c.h)
		chain, err := c.chain("localhost")
		h.Must(err)
		line := c.Command("token", "create")
		token := words(line)[4]
		id, secret, _ := strings.Cut(token, ".")
		host.Equal(h, "the join command", line, "berth-agent join "+host.ControlPlaneURL+" --token "+token+" --ca-hash "+trust.Hash(chain[1]))
		h.Must(chain[0].CheckSignatureFrom(chain[1]))

		joiner := c.withToken(token)
		certificate := c.parse(c.certificate(joiner, "a", trust.Client, key))
		host.Equal(h, "subject and names", fmt.Sprint(certificate.Subject, certificate.DNSNames), "CN=system:node:a,O=system:nodes []")
		for _, path := range words("/api/v1/pods /api/v1/secrets /version /berth/v1/tokens /berth/v1/snapshot") {
			c.fails(c.getPath(joiner, path), apierrors.IsForbidden, "only good for joining")
		}
		c.fails(errorOf(c.ask(joiner, "a", trust.Serving, key)), apierrors.IsForbidden)
		c.fails(errorOf(c.ask(joiner, "../A", trust.Client, key)), apierrors.IsBadRequest, "no node name")
		c.fails(errorOf(c.ask(joiner, "b", "signing", key)), apierrors.IsBadRequest, "usage")
		c.fails(errorOf(c.post(joiner, trust.Request{Node: "b", Usage: trust.Client, CSR: "text"})), apierrors.IsBadRequest, "CSR")
		for _, wrong := range []string{id + ".wrong", id, secret} {
			c.fails(errorOf(c.ask(c.withToken(wrong), "b", trust.Client, key)), apierrors.IsUnauthorized)
		}

		list := c.Command("token", "list")
		h.Contains(list, id)
		h.Lacks(list+c.storeContents()+c.Output(), secret)
		c.Command("token", "delete", token)
		c.fails(errorOf(c.ask(joiner, "b", trust.Client, key)), apierrors.IsUnauthorized)
		refusedToRun(h, 1, []string{"token", "delete", id}, id, "not found")
		refusedToRun(h, 2, words("token create --ttl=0"), "every token expires")

		c.fails(errorOf(c.ask(c.withToken(c.newToken("--ttl=1ns")), "b", trust.Client, key)), apierrors.IsUnauthorized)
		host.Equal(h, "tokens", columns(c.Command("token", "list")), "ID EXPIRES")
		h.Lacks(c.storeContents(), "/berth/tokens/")
	}, "--log-level=debug")
}

func TestANameBelongsToOneKey(t *testing.T) {
	onBoth(t, func(c *cluster) {
		h, joiner := c.h, c.withToken(c.newToken())
		first, second, third := newKey(h), newKey(h), newKey(h)
		const ownPods = "/api/v1/pods?fieldSelector=spec.nodeName=a"
		holder := c.join("a", first)
		c.certificate(joiner, "a", trust.Client, first)
		c.fails(errorOf(c.ask(joiner, "a", trust.Client, second)), apierrors.IsForbidden, "name is taken", "kubectl delete node a")
		create(c, c.Client.CoreV1().Nodes(), &v1.Node{ObjectMeta: named("unbound")})
		c.fails(errorOf(c.ask(joiner, "unbound", trust.Client, second)), apierrors.IsForbidden, "name is taken")

		c.certificate(holder, "a", trust.Client, first)
		c.fails(errorOf(c.ask(holder, "a", trust.Client, second)), apierrors.IsForbidden, "the key that it joined with")
		c.fails(errorOf(c.ask(holder, "b", trust.Client, first)), apierrors.IsForbidden)
		c.fails(errorOf(c.ask(holder, "b", trust.Serving, first)), apierrors.IsForbidden)

		// A holder whose Node is deleted may register again, until another key takes the name.
		create(c, holder.CoreV1().Nodes(), &v1.Node{ObjectMeta: named("a")})
		c.Kubectl("delete", "node", "a")
		create(c, holder.CoreV1().Nodes(), &v1.Node{ObjectMeta: named("a")})
		c.fails(errorOf(c.ask(joiner, "a", trust.Client, second)), apierrors.IsForbidden, "name is taken")
		watcher := c.watch(holder.CoreV1().Pods(""), metav1.ListOptions{FieldSelector: "spec.nodeName=a"})
		c.Kubectl("delete", "node", "a")
		successor := c.join("a", second)
		c.fails(c.getPath(holder, ownPods), apierrors.IsForbidden, "no longer holds the name")
		c.fails(errorOf(c.ask(holder, "a", trust.Client, first)), apierrors.IsForbidden, "no longer holds the name")
		create(c, c.pods(), newPod("for-the-successor", "a"))
		c.expectEnd(watcher)

		// Deleting the name binding shuts the holder out at once, and hands the Node on.
		create(c, successor.CoreV1().Nodes(), &v1.Node{ObjectMeta: named("a")})
		h.Contains(c.Command("claim", "list"), "\na ")
		c.Command("claim", "delete", "a")
		c.fails(c.getPath(successor, ownPods), apierrors.IsForbidden, "no longer holds the name")
		refusedToRun(h, 1, words("claim delete a"), "not found")
		h.Must(c.getPath(c.join("a", third), "/api/v1/nodes/a"))

		var racers sync.WaitGroup
		var winners atomic.Int32
		for range 8 {
			racers.Go(func() {
				if _, err := c.ask(joiner, "contested", trust.Client, newKey(h)); err == nil {
					winners.Add(1)
				}
			})
		}
		racers.Wait()
		host.Equal(h, "winners", winners.Load(), 1)
	})
}

func TestAnExpiredCertificateIsOnlyGoodForRenewing(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		key := newKey(c.h)
		certificate := c.certificate(c.withToken(c.newToken()), "a", trust.Client, key)
		expired := c.withCertificate(certificate, key)
		// The connection outlives the certificate.
		c.h.Must(c.getPath(expired, "/version"))
		c.h.Eventually(func() error { return laterThan(c.parse(certificate).NotAfter) })
		c.fails(c.getPath(expired, "/version"), apierrors.IsUnauthorized)
		c.fails(errorOf(c.ask(expired, "a", trust.Serving, key)), apierrors.IsForbidden, "current client certificate")
		c.h.Must(c.getPath(c.withCertificate(c.certificate(expired, "a", trust.Client, key), key), "/version"))
		c.Command("claim", "delete", "a")
		c.fails(errorOf(c.ask(expired, "a", trust.Client, key)), apierrors.IsForbidden)
	}, "--certificate-lifetime=4s")
}

func TestStrangersGetHealthChecksOnly(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		anonymous, key := c.client(func(*rest.Config) {}), newKey(c.h)
		for _, path := range words("/healthz /livez /readyz") {
			c.h.Must(c.getPath(anonymous, path))
		}
		for _, path := range words("/ /version /api /apis /openapi/v2 /metrics /readyz/etcd /api/v1/pods /api/v1/namespaces/default/secrets/a /berth/v1/snapshot /berth/v1/claims") {
			c.fails(c.getPath(anonymous, path), apierrors.IsForbidden, "system:anonymous")
		}
		c.fails(errorOf(anonymous.CoreV1().Pods("default").Create(c.ctx, newPod("one", ""), metav1.CreateOptions{})), apierrors.IsForbidden)
		c.fails(errorOf(c.ask(anonymous, "a", trust.Client, key)), apierrors.IsForbidden)

		foreign := c.client(func(config *rest.Config) { config.CertFile, config.KeyFile = selfSigned(c.h) })
		c.fails(c.getPath(foreign, "/version"), apierrors.IsUnauthorized)
		serving := c.certificate(c.Client, "a", trust.Serving, key)
		c.fails(c.getPath(c.withCertificate(serving, key), "/version"), apierrors.IsUnauthorized)
		parsed := c.parse(serving)
		host.Equal(c.h, "names", fmt.Sprint(parsed.DNSNames, parsed.IPAddresses), "["+trust.ServerName("a")+"] []")
	})
}
