package api

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/internal/trust"
	"berth/test/framework/host"
)

// echoAgent stands for an agent's port. It answers with the caller and the URL, under whatever certificate it was last given.
func (c *cluster) echoAgent(certificate *atomic.Pointer[tls.Certificate]) (port int32) {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: c.roots(),
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate.Load(), nil },
	})
	c.h.Must(err)
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = fmt.Fprintln(w, r.TLS.PeerCertificates[0].Subject, r.URL)
	})}
	go func() { _ = server.Serve(listener) }()
	c.h.T.Cleanup(func() { _ = server.Close() })
	return int32(listener.Addr().(*net.TCPAddr).Port)
}

func TestStreamsGoOnlyToTheNodesOwnAgent(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h, key := c.h, newKey(c.h)
		var shown atomic.Pointer[tls.Certificate]
		show := func(certificate []byte) {
			pair, err := tls.X509KeyPair(certificate, keyPEM(h, key))
			h.Must(err)
			shown.Store(&pair)
		}
		node := c.join("a", newKey(h))
		create(c, c.pods(), newPod("one", "a"))
		c.kubectlFails("", words("logs one"), `"a" not found`)
		create(c, node.CoreV1().Nodes(), &v1.Node{ObjectMeta: named("a"), Status: v1.NodeStatus{
			Addresses:       []v1.NodeAddress{{Type: v1.NodeHostName, Address: "localhost"}, {Type: v1.NodeInternalIP, Address: "127.0.0.1"}},
			DaemonEndpoints: v1.NodeDaemonEndpoints{KubeletEndpoint: v1.DaemonEndpoint{Port: c.echoAgent(&shown)}},
		}})
		c.Kubectl("patch", "pod/one", "--subresource=status", "-p", `{"status":{"phase":"Running"}}`)

		show(c.certificate(node, "a", trust.Serving, key))
		const caller = "CN=" + trust.ControlPlaneUser + " "
		host.Equal(h, "logs", c.Kubectl(words("logs one -f --tail=5 --timestamps --since-time=2030-01-01T00:00:00Z")...),
			caller+"/containerLogs/default/one/main?follow=true&sinceTime=2030-01-01T00%3A00%3A00Z&tailLines=5&timestamps=true")
		host.Equal(h, "proxy", c.Kubectl(words("get --raw /api/v1/nodes/a/proxy/stats/summary?only=cpu")...), caller+"/stats/summary?only=cpu")
		for _, websockets := range words("true false") {
			h.T.Setenv("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websockets)
			h.T.Setenv("KUBECTL_PORT_FORWARD_WEBSOCKETS", websockets)
			c.kubectlFails("", words("exec -i one -- ls -l"), caller+"/exec/default/one/main?command=ls&command=-l&error=1&input=1&output=1")
			c.kubectlFails("", words("attach one"), caller+"/attach/default/one/main?error=1&output=1")
			c.kubectlFails("", words("port-forward one 8080"), caller+"/portForward/default/one")
		}
		const logs = "get --raw /api/v1/namespaces/default/pods/one/log"
		c.kubectlFails("", words(logs+"?container=other"), "container other is not valid")
		c.kubectlFails("", words(logs+"?tailLines=-1"), "tailLines")

		refused := func(reason string) {
			for _, command := range []string{"logs one", "exec one -- ls", "get --raw /api/v1/nodes/a/proxy/stats"} {
				for _, websockets := range words("true false") {
					h.T.Setenv("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websockets)
					c.kubectlFails("", words(command), reason)
				}
			}
		}
		c.Command("claim", "delete", "a")
		refused("earlier holder")
		show(c.certificate(c.join("b", newKey(h)), "b", trust.Serving, key))
		refused("not " + trust.ServerName("a"))
		show(c.certificate(c.Client, "a", trust.Serving, key))
		h.Contains(c.Kubectl("logs", "one"), caller)
	})
}
