package dns

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"berth/internal/helper/names"
)

const suffix = ".ns.svc.cluster.local."

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func services() (all []names.Service) {
	add := func(name string, service names.Service, endpoints ...names.Endpoint) {
		service.Key = names.Key{Namespace: "ns", Name: name}
		service.Ports = []names.Port{{Name: "http", Number: 80, Protocol: "TCP"}}
		service.Slices = []names.Slice{{Endpoints: endpoints, Ports: []names.Port{{Name: "http", Number: 8080, Protocol: "TCP"}}}}
		all = append(all, service)
	}
	ip := netip.MustParseAddr
	add("web", names.Service{ClusterIPs: []netip.Addr{ip("10.96.0.5")}})
	add("empty", names.Service{Headless: true})
	add("db", names.Service{Headless: true}, names.Endpoint{Address: ip("10.88.0.2"), Hostname: "one"}, names.Endpoint{Address: ip("10.88.0.3")})
	var many []names.Endpoint
	for i := range 200 {
		many = append(many, names.Endpoint{Address: ip(fmt.Sprint("10.88.1.", i))})
	}
	add("many", names.Service{Headless: true}, many...)
	for name, target := range map[string]string{"alias": "web", "loop": "loop", "dangling": "absent"} {
		add(name, names.Service{ExternalName: target + suffix})
	}
	return all
}

func settings(upstreams ...netip.AddrPort) names.Settings {
	return names.Settings{
		Domain: "cluster.local", Upstreams: upstreams,
		Clients: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}, Private: []netip.Prefix{netip.MustParsePrefix("10.88.0.0/16")},
	}
}

// emptyHandler has a journal that has not been written.
func emptyHandler(t *testing.T) (*Handler, *names.Journal) {
	journal := &names.Journal{Folder: t.TempDir(), Name: names.Cluster.JournalName()}
	folder, err := os.OpenRoot(journal.Folder)
	must(t, err)
	t.Cleanup(func() {
		journal.Close()
		_ = folder.Close()
	})
	handler := NewHandler(names.NewTable(folder, names.Cluster, nil))
	handler.Configure(settings())
	return handler, journal
}

func newHandler(t *testing.T, upstreams ...netip.AddrPort) *Handler {
	handler, journal := emptyHandler(t)
	must(t, journal.Rewrite(services()))
	handler.Configure(settings(upstreams...))
	return handler
}

func overTCP(pod byte) net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, pod)} }

func overUDP(pod byte) net.Addr { return &net.UDPAddr{IP: net.IPv4(127, 0, 0, pod)} }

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

func exchange(t *testing.T, handler *Handler, client net.Addr, request *dns.Msg) (reply *dns.Msg, size int) {
	w, reply := &recorder{client: client}, new(dns.Msg)
	handler.ServeDNS(w, request)
	if err := reply.Unpack(w.sent); err != nil || reply.Id != request.Id || !slices.Equal(reply.Question, request.Question) {
		t.Fatalf("the reply to %v is %v: %v", request.Question, reply, err)
	}
	return reply, len(w.sent)
}

// expect takes questions as "TYPE NAME", and replies as the code, the sorted answers and the type of any authority.
func expect(t *testing.T, handler *Handler, cases map[string]string) {
	t.Helper()
	for question, want := range cases {
		kind, name, _ := strings.Cut(question, " ")
		reply, _ := exchange(t, handler, overTCP(1), new(dns.Msg).SetQuestion(name, dns.StringToType[kind]))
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
	expect(t, newHandler(t), map[string]string{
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

func TestTheNextQuestionSeesEachChangeOfTheJournal(t *testing.T) {
	handler, journal := emptyHandler(t)
	expect(t, handler, map[string]string{"A web" + suffix: "SERVFAIL SOA"})
	web := services()[0]
	for i := range 1000 {
		web.ClusterIPs = []netip.Addr{netip.AddrFrom4([4]byte{10, 96, byte(i >> 8), byte(i)})}
		web.Deleted = i%7 == 6
		if journal.NeedsRewrite() {
			must(t, journal.Rewrite([]names.Service{web}))
		} else {
			must(t, journal.Append([]names.Service{web}))
		}
		want := "NOERROR " + web.ClusterIPs[0].String()
		if web.Deleted {
			want = "NXDOMAIN SOA"
		}
		expect(t, handler, map[string]string{"A web" + suffix: want})
	}
	if info, err := os.Stat(journal.Folder + "/" + names.Cluster.JournalName()); err != nil || info.Size() > 70<<10 {
		t.Errorf("the journal keeps growing: %v, %v", info, err)
	}
}

func TestNoNameIsToldToAStranger(t *testing.T) {
	handler, strict := newHandler(t), settings()
	strict.Clients = []netip.Prefix{netip.MustParsePrefix("127.0.0.2/32")}
	handler.Configure(strict)
	expect(t, handler, map[string]string{"A web" + suffix: "REFUSED", "A example.org.": "REFUSED"})
}

func TestALongAnswerIsCutToWhatTheClientTakes(t *testing.T) {
	for _, c := range []struct {
		client        net.Addr
		offered, most uint16
		cut           bool
	}{{overUDP(1), 0, 512, true}, {overUDP(1), 100, 512, true}, {overUDP(1), 4096, 1232, true}, {overTCP(1), 512, 65535, false}} {
		request := new(dns.Msg).SetQuestion("many"+suffix, dns.TypeA)
		if c.offered > 0 {
			request.SetEdns0(c.offered, false)
		}
		if reply, size := exchange(t, newHandler(t), c.client, request); size > int(c.most) || reply.Truncated != c.cut || len(reply.Answer) < 20 || c.cut == (len(reply.Answer) == 200) {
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
	servers := []netip.AddrPort{upstream(t, -1), upstream(t, dns.RcodeRefused), upstream(t, dns.RcodeServerFailure)}
	expect(t, newHandler(t, servers...), map[string]string{"A example.org.": "SERVFAIL", "A web" + suffix + "example.org.": "NXDOMAIN", "A web" + suffix: "NOERROR 10.96.0.5"})
	servers = append(servers, upstream(t, dns.RcodeSuccess))
	expect(t, newHandler(t, servers...), map[string]string{"A example.org.": "NOERROR", "A web" + suffix + "example.org.": "NOERROR", "A notcluster.local.": "NOERROR", "PTR 1.2.0.192.in-addr.arpa.": "NOERROR"})
}
