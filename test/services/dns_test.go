package services

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
	"berth/test/framework/load"
)

// serveUpstream knows db.example.org, and no other name.
func serveUpstream(h *host.Host) {
	conn, err := net.ListenPacket("udp", host.LANAddress+":53")
	h.Must(err)
	h.T.Cleanup(func() { _ = conn.Close() })
	go func() {
		_ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
			reply, question := new(dns.Msg).SetReply(request), request.Question[0]
			reply.RecursionAvailable = true
			if question.Name != "db.example.org." {
				reply.Rcode = dns.RcodeNameError
			} else if question.Qtype == dns.TypeA {
				reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IPv4(192, 0, 2, 7)}}
			}
			if strings.Contains(question.Name, "cluster.local") || strings.HasSuffix(question.Name, ".10.in-addr.arpa.") {
				h.T.Errorf("the question %s left the cluster", question.Name)
			}
			_ = w.WriteMsg(reply)
		}))
	}()
}

func TestClusterDNS(t *testing.T) {
	onCluster(t, func(c *cluster) {
		serveUpstream(c.h)
		for _, node := range c.nodes {
			node.Write("/etc/resolv.conf", "nameserver "+host.LANAddress+"\n")
		}
		c.b.Write("/etc/resolv.conf", "nameserver 169.254.53.53\nnameserver "+host.LANAddress+"\n")
	}, func(c *cluster) {
		h, web := c.h, c.expose("web", "db", nil).Spec.ClusterIP
		c.expose("db", "db", func(s *v1.ServiceSpec) { s.ClusterIP = v1.ClusterIPNone })
		for name, target := range map[string]string{"outside": "db.example.org", "alias": "web.default.svc.cluster.local"} {
			c.expose(name, "", func(s *v1.ServiceSpec) { *s = v1.ServiceSpec{Type: v1.ServiceTypeExternalName, ExternalName: target} })
		}
		named, onHost, plain := c.server("named", "db", c.a), c.server("on-host", "none", c.c), c.server("plain", "none", c.c)
		named.Spec.Hostname, named.Spec.Subdomain, named.Spec.SetHostnameAsFQDN = "primary", "db", new(true)
		onHost.Spec.HostNetwork, onHost.Spec.DNSPolicy = true, v1.DNSClusterFirstWithHostNet
		plain.Spec.DNSPolicy, plain.Spec.EnableServiceLinks = v1.DNSDefault, new(false)
		addresses := c.run(named, onHost, plain, c.server("nameless", "db", c.c), c.server("client", "none", c.b))
		const suffix = ".default.svc.cluster.local."
		dashed, both := strings.ReplaceAll(addresses["nameless"], ".", "-"), []string{addresses["named"], addresses["nameless"]}
		slices.Sort(both)
		for _, pod := range []string{"client", "on-host"} {
			for question, want := range map[string]string{
				"A web": web, "A WEB.default": web, "A web.default.svc": web, "A web" + suffix: web, "A alias": web,
				"A db": strings.Join(both, " "), "A primary.db": addresses["named"], "A " + dashed + ".default.pod": addresses["nameless"],
				"SRV _web._tcp.web": "web" + suffix + ":80", "SRV _data._udp.db": fmt.Sprintf("%s.db%s:8080 primary.db%[2]s:8080", dashed, suffix),
				"PTR " + web: "web" + suffix, "PTR " + addresses["named"]: "primary.db" + suffix, "PTR 10.96.255.254": "no such host",
				"A outside": "192.0.2.7", "A db.example.org": "192.0.2.7", "A absent": "no such host", "A web.elsewhere": "no such host",
			} {
				c.awaitAnswer(pod, "resolve", question, want)
			}
		}
		host.Equal(h, "the host name", h.Evidence.Ask("named", "hostname", "")+".", "primary.db"+suffix)
		host.Equal(h, "the policy Default", h.Evidence.Ask("plain", "read", "/etc/resolv.conf"), "nameserver "+host.LANAddress+"\n")
		host.Equal(h, "a link that was turned off", h.Evidence.Ask("plain", "env", "WEB_SERVICE_HOST"), "")

		// A node that names its own agent first resolves Services too, and no question goes round in a circle.
		h.Contains(c.b.Run("busybox", "nslookup", "web"+suffix, "169.254.53.53"), "Address: "+web)
		h.Contains(c.b.Run("busybox", "nslookup", "outside"+suffix, "169.254.53.53"), "db.example.org", "Address: 192.0.2.7")
		h.Contains(c.b.Run("getent", "ahostsv4", "db"+suffix), both...)
		flows := c.b.Shell("grep -c 'src=169.254.53.53 dst=169.254.53.53' /proc/net/nf_conntrack")
		if n, err := strconv.Atoi(strings.TrimSpace(flows)); err != nil || n > 100 {
			t.Errorf("the node has asked itself %s questions", flows)
		}

		// A neighbour that routes the server's address to a node gets no answer, even if the firewall lets it in.
		c.a.Agent.Stop(syscall.SIGTERM)
		c.a.Agent = c.a.StartAgent("--pod-access-from=" + host.LANAddress + "/32")
		server := strings.Fields(h.Evidence.Ask("client", "read", "/etc/resolv.conf"))[1]
		h.Run("ip", "route", "add", server, "via", c.a.IP)
		for _, transport := range []string{"udp", "tcp"} {
			for _, name := range []string{"web" + suffix, "db.example.org."} {
				var reply *dns.Msg
				h.Eventually(func() (err error) {
					reply, _, err = (&dns.Client{Net: transport}).Exchange(new(dns.Msg).SetQuestion(name, dns.TypeA), server+":53")
					return err
				})
				host.Equal(h, "the answer to a stranger", fmt.Sprint(dns.RcodeToString[reply.Rcode], reply.Answer), "REFUSED[]")
			}
		}
	})
}

func TestNamesOutliveTheAgentAndAnUpgradeLosesNoQuestion(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		node := h.AddNode("a", host.Containerd)
		c := &cluster{h: h, a: node, ControlPlane: h.StartControlPlane()}
		c.pods = h.PodsOf(c.Client)
		serveUpstream(h)
		// As at a boot, DHCP has not written the resolver yet.
		node.Run("rm", "/etc/resolv.conf")
		node.Join(c.ControlPlane)
		web, plain := c.expose("web", "web", nil).Spec.ClusterIP, c.server("plain", "none", node)
		plain.Spec.DNSPolicy = v1.DNSDefault
		c.run(c.server("client", "web", node), plain)
		host.Equal(h, "the first lookup", h.Evidence.Ask("client", "resolve", "A web"), web)
		node.Write("/etc/resolv.conf", "nameserver "+host.LANAddress+"\nsearch example.org\n")
		c.awaitAnswer("plain", "read", "/etc/resolv.conf", "nameserver "+host.LANAddress+"\nsearch example.org\n")
		h.Eventually(func() error {
			return host.Missing(h.Evidence.Ask("client", "read", "/etc/resolv.conf"), "nameserver 169.254.53.53\n", "cluster.local example.org\n")
		})

		// Each question is sent once, so that no retry hides a loss.
		var asked atomic.Int32
		ask := func() (answer string, err error) {
			turn := asked.Add(1)
			name, client := []string{"web.default.svc.cluster.local.", "db.example.org."}[turn%2], &dns.Client{Timeout: 20 * time.Second}
			if turn%4 == 0 {
				client.Net = "tcp"
			}
			err = node.InNetwork(func() error {
				reply, _, err := client.Exchange(new(dns.Msg).SetQuestion(name, dns.TypeA), "169.254.53.53:53")
				if err == nil && len(reply.Answer) != 1 {
					err = fmt.Errorf("the answer is %v", reply)
				}
				return err
			})
			return name, err
		}
		var loads []*load.Load
		for range 20 {
			loads = append(loads, load.Start(ask))
		}
		awaitQuestions := func() {
			goal := asked.Load() + 300
			h.Eventually(func() error { return host.Missing(fmt.Sprint(asked.Load() > goal), "true") })
		}
		for range 3 {
			helper := node.HelperPID()
			node.Agent.Stop(syscall.SIGKILL)
			awaitQuestions()
			node.InstallRelease()
			node.Agent = node.StartAgent()
			node.AwaitHelper(helper)
			awaitQuestions()
		}
		for _, questions := range loads {
			host.Equal(h, "the first question that was lost", questions.Stop().First, "")
		}

		// A new helper knows the newest names, and has the new name server of a node whose agent is away.
		late := c.expose("late", "web", nil).Spec.ClusterIP
		c.awaitAnswer("client", "resolve", "A late", late)
		c.Stop(syscall.SIGKILL)
		node.AwaitHelper(node.KillHelper())
		c.awaitAnswer("client", "resolve", "A late", late)
		node.Agent.Stop(syscall.SIGTERM)
		host.Equal(h, "a Service without the agent", h.Evidence.Ask("client", "resolve", "A web"), web)
		node.Write("/etc/resolv.conf", "nameserver 127.0.0.9\n")
		output, _ := node.Try("busybox", "nslookup", "db.example.org.", "169.254.53.53")
		h.Contains(output, "SERVFAIL")
	})
}
