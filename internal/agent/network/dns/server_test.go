package dns

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/network/clustercache"
)

const suffix = ".ns.svc.cluster.local."

func options() Options {
	d := clustercache.New("here")
	add := func(name string, spec v1.ServiceSpec, endpoints ...discoveryv1.Endpoint) {
		meta := metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}}
		spec.Ports = []v1.ServicePort{{Name: "http", Port: 80, Protocol: v1.ProtocolTCP}}
		d.ServiceFeed().Changed(&v1.Service{ObjectMeta: meta, Spec: spec})
		d.SliceFeed().Changed(&discoveryv1.EndpointSlice{
			ObjectMeta: meta, AddressType: discoveryv1.AddressTypeIPv4, Endpoints: endpoints, Ports: []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
		})
	}
	add("web", v1.ServiceSpec{ClusterIP: "10.96.0.5"})
	add("empty", v1.ServiceSpec{ClusterIP: "None"})
	add("db", v1.ServiceSpec{ClusterIP: "None"}, discoveryv1.Endpoint{Addresses: []string{"10.88.0.2"}, Hostname: new("one")},
		discoveryv1.Endpoint{Addresses: []string{"10.88.0.3"}}, discoveryv1.Endpoint{Addresses: []string{"10.88.0.4"}, Conditions: discoveryv1.EndpointConditions{Ready: new(false)}})
	var many []discoveryv1.Endpoint
	for i := range 200 {
		many = append(many, discoveryv1.Endpoint{Addresses: []string{fmt.Sprint("10.88.1.", i)}})
	}
	add("many", v1.ServiceSpec{ClusterIP: "None"}, many...)
	for name, target := range map[string]string{"alias": "web", "loop": "loop", "dangling": "absent"} {
		add(name, v1.ServiceSpec{Type: v1.ServiceTypeExternalName, ExternalName: target + suffix})
	}
	return Options{
		Cache: d, Domain: "cluster.local", Private: []netip.Prefix{netip.MustParsePrefix("10.88.0.0/16")},
		Known: func() bool { return true }, Admits: func(netip.Addr) bool { return true }, Upstreams: func() []netip.AddrPort { return nil },
	}
}

// recorder keeps the reply as it would be sent.
type recorder struct {
	dns.ResponseWriter
	client net.Addr
	sent   []byte
}

func (r *recorder) RemoteAddr() net.Addr { return r.client }

func (r *recorder) WriteMsg(reply *dns.Msg) (err error) {
	r.sent, err = reply.Pack()
	return err
}

func exchange(t *testing.T, o Options, client net.Addr, request *dns.Msg) (reply *dns.Msg, size int) {
	w, reply := &recorder{client: client}, new(dns.Msg)
	New(o).ServeDNS(w, request)
	if err := reply.Unpack(w.sent); err != nil || reply.Id != request.Id || !slices.Equal(reply.Question, request.Question) {
		t.Fatalf("the reply to %v is %v: %v", request.Question, reply, err)
	}
	return reply, len(w.sent)
}

// expect takes questions as "TYPE NAME", and replies as the code, the sorted answers and the type of any authority.
func expect(t *testing.T, o Options, cases map[string]string) {
	t.Helper()
	for question, want := range cases {
		kind, name, _ := strings.Cut(question, " ")
		reply, _ := exchange(t, o, &net.TCPAddr{}, new(dns.Msg).SetQuestion(name, dns.StringToType[kind]))
		var parts []string
		for _, record := range reply.Answer {
			parts = append(parts, strings.TrimPrefix(record.String(), record.Header().String()))
		}
		slices.Sort(parts)
		if len(reply.Answer) > 0 && reply.Answer[0].Header().Name != name {
			t.Errorf("%s: the first answer is %s", question, reply.Answer[0])
		}
		for _, record := range reply.Ns {
			parts = append(parts, dns.TypeToString[record.Header().Rrtype])
		}
		if got := strings.Join(append([]string{dns.RcodeToString[reply.Rcode]}, slices.Compact(parts)...), " "); got != want {
			t.Errorf("%s: got %q, want %q", question, got, want)
		}
	}
}

func TestTheZone(t *testing.T) {
	const noData, noName = "NOERROR SOA", "NXDOMAIN SOA"
	expect(t, options(), map[string]string{
		"A web" + suffix: "NOERROR 10.96.0.5", "A WeB.nS.SVC.Cluster.LOCAL.": "NOERROR 10.96.0.5", "AAAA web" + suffix: noData,
		"A absent" + suffix: noName, "A x.web" + suffix: noName, "A empty" + suffix: noName, "A other.cluster.local.": noName,
		"A ns.svc.cluster.local.": noData, "A none.svc.cluster.local.": noName, "A svc.cluster.local.": noData, "A cluster.local.": noData,
		"A db" + suffix: "NOERROR 10.88.0.2 10.88.0.3", "A ONE.db" + suffix: "NOERROR 10.88.0.2", "A 10-88-0-4.db" + suffix: noName,
		"SRV _http._tcp.web" + suffix: "NOERROR 0 100 80 web" + suffix, "SRV _tcp.web" + suffix: noData, "SRV _http._udp.web" + suffix: noName,
		"SRV _http._tcp.db" + suffix:      "NOERROR 0 100 8080 10-88-0-3.db" + suffix + " 0 100 8080 one.db" + suffix,
		"A 1-2-3-4.ns.pod.cluster.local.": "NOERROR 1.2.3.4", "A 1-2-3.ns.pod.cluster.local.": noName,
		"PTR 5.0.96.10.IN-ADDR.arpa.": "NOERROR web" + suffix, "PTR 2.0.88.10.in-addr.arpa.": "NOERROR one.db" + suffix, "PTR 4.0.88.10.in-addr.arpa.": "NXDOMAIN",
		"A alias" + suffix: "NOERROR 10.96.0.5 web" + suffix, "AAAA alias" + suffix: "NOERROR web" + suffix, "A dangling" + suffix: "NXDOMAIN absent" + suffix,
		"A loop" + suffix: "SERVFAIL loop" + suffix, "CNAME loop" + suffix: "NOERROR loop" + suffix,
	})
}

func TestNoNameIsDeniedBeforeTheDirectoryIsKnownAndNoneToldToAStranger(t *testing.T) {
	o := options()
	o.Known = func() bool { return false }
	expect(t, o, map[string]string{"A absent" + suffix: "SERVFAIL SOA"})
	o.Admits = func(netip.Addr) bool { return false }
	expect(t, o, map[string]string{"A web" + suffix: "REFUSED", "A example.org.": "REFUSED"})
}

func TestALongAnswerIsCutToWhatTheClientTakes(t *testing.T) {
	for _, c := range []struct {
		client        net.Addr
		offered, most uint16
		cut           bool
	}{{&net.UDPAddr{}, 0, 512, true}, {&net.UDPAddr{}, 100, 512, true}, {&net.UDPAddr{}, 4096, 1232, true}, {&net.TCPAddr{}, 512, 65535, false}} {
		request := new(dns.Msg).SetQuestion("many"+suffix, dns.TypeA)
		if c.offered > 0 {
			request.SetEdns0(c.offered, false)
		}
		if reply, size := exchange(t, options(), c.client, request); size > int(c.most) || reply.Truncated != c.cut || len(reply.Answer) < 20 || c.cut == (len(reply.Answer) == 200) {
			t.Errorf("%+v: %d answers in %d bytes, truncated %t", c, len(reply.Answer), size, reply.Truncated)
		}
	}
}

// upstream answers every question with one code. With a negative one it answers with what is no message.
func upstream(t *testing.T, code int) netip.AddrPort {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		_ = dns.ActivateAndServe(listener, nil, dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
			if code < 0 {
				_, _ = w.Write([]byte("?"))
			} else {
				_ = w.WriteMsg(new(dns.Msg).SetRcode(request, code))
			}
		}))
	}()
	return netip.MustParseAddrPort(listener.Addr().String())
}

func TestUpstreamsThatFail(t *testing.T) {
	o, servers := options(), []netip.AddrPort{upstream(t, -1), upstream(t, dns.RcodeRefused), upstream(t, dns.RcodeServerFailure)}
	o.Upstreams = func() []netip.AddrPort { return servers }
	expect(t, o, map[string]string{"A example.org.": "SERVFAIL", "A web" + suffix + "example.org.": "NXDOMAIN", "A web" + suffix: "NOERROR 10.96.0.5"})
	servers = append(servers, upstream(t, dns.RcodeSuccess))
	expect(t, o, map[string]string{"A example.org.": "NOERROR", "A web" + suffix + "example.org.": "NOERROR", "A notcluster.local.": "NOERROR", "PTR 1.2.0.192.in-addr.arpa.": "NOERROR"})
}
