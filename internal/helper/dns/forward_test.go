package dns

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// outside is a name server that counts its questions, and holds those for silent.test until they are released.
type outside struct {
	address  netip.AddrPort
	asked    atomic.Int32
	held     chan struct{}
	released chan struct{}
}

func newOutside(t *testing.T) *outside {
	conn, err := net.ListenPacket("udp4", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	o := &outside{address: netip.MustParseAddrPort(conn.LocalAddr().String()), held: make(chan struct{}, maxForwards), released: make(chan struct{})}
	go func() { _ = dns.ActivateAndServe(nil, conn, o) }()
	return o
}

func (o *outside) ServeDNS(w dns.ResponseWriter, request *dns.Msg) {
	o.asked.Add(1)
	name, reply := request.Question[0].Name, new(dns.Msg).SetReply(request)
	address := &dns.A{Hdr: dns.RR_Header{Name: name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 300}, A: net.IPv4(192, 0, 2, 1)}
	switch kind, _, _ := strings.Cut(name, "."); kind {
	case "silent":
		o.held <- struct{}{}
		<-o.released
		reply.Rcode = dns.RcodeServerFailure
	case "absent":
		reply.Rcode = dns.RcodeNameError
		reply.Ns = []dns.RR{&dns.SOA{Hdr: dns.RR_Header{Name: "test.", Rrtype: dns.TypeSOA, Class: dns.ClassINET, Ttl: 300}, Ns: "ns.test.", Mbox: "a.test.", Minttl: 5}}
	case "untimed":
		reply.Rcode = dns.RcodeNameError
	case "failing":
		reply.Rcode = dns.RcodeServerFailure
	case "other":
		reply.Question[0].Name, reply.Answer = "another.test.", []dns.RR{address}
	case "cut":
		reply.Truncated, reply.Answer = true, []dns.RR{address}
	case "short":
		address.Hdr.Ttl = 2
		fallthrough
	default:
		reply.Answer = []dns.RR{address}
	}
	_ = w.WriteMsg(reply)
}

func TestAnswersAreKeptForTheirTime(t *testing.T) {
	for kind, want := range map[string]int{"long": 30, "short": 2, "absent": 5, "untimed": 1, "failing": 1, "cut": 1, "other": 1} {
		o, now := newOutside(t), time.Now()
		handler := newHandler(t, o.address)
		handler.forwarder.now = func() time.Time { return now }
		first, _ := exchange(t, handler, overUDP(1), new(dns.Msg).SetQuestion(kind+".test.", dns.TypeA))
		seconds := 0
		for o.asked.Load() == 1 && seconds < 100 {
			seconds++
			now = now.Add(time.Second)
			name := kind + ".TEST."
			reply, _ := exchange(t, handler, overUDP(2), new(dns.Msg).SetQuestion(name, dns.TypeA))
			if reply.Rcode != first.Rcode || len(reply.Answer) != len(first.Answer) {
				t.Fatalf("%s: got %v after %v", kind, reply, first)
			}
			if o.asked.Load() == 1 && len(reply.Answer) > 0 && (reply.Answer[0].Header().Name != name || reply.Answer[0].Header().Ttl != first.Answer[0].Header().Ttl-uint32(seconds)) {
				t.Errorf("%s: after %d s the answer is %v", kind, seconds, reply.Answer[0])
			}
		}
		if seconds != want || kind == "other" && first.Rcode != dns.RcodeServerFailure {
			t.Errorf("%s: asked again after %d s, want %d; the answer was %v", kind, seconds, want, first)
		}
	}
}

func TestTheCacheIsBoundedAndIsNotForOtherServers(t *testing.T) {
	one, other := newOutside(t), newOutside(t)
	handler := newHandler(t, one.address)
	ask := func(name string) { exchange(t, handler, overUDP(1), new(dns.Msg).SetQuestion(name, dns.TypeA)) }
	const names = 1200
	for i := range names {
		ask("popular.test.")
		ask(fmt.Sprintf("%063d.%063[1]d.test.", i))
	}
	if c := handler.forwarder.cache; c.bytes > cacheBytes || len(c.entries) >= names || one.asked.Load() != names+1 {
		t.Errorf("%d entries of %d bytes, after %d questions", len(c.entries), c.bytes, one.asked.Load())
	}
	handler.Configure(settings(other.address))
	ask("popular.test.")
	if other.asked.Load() != 1 {
		t.Error("the new server was not asked")
	}
}

func TestAPodThatAsksForASilentDomainLeavesItsNeighboursTheirLookups(t *testing.T) {
	o := newOutside(t)
	handler := newHandler(t, o.address)
	var asking sync.WaitGroup
	defer asking.Wait()
	defer close(o.released)
	refused := make(chan struct{}, 2*maxForwards)
	for i := range 2 * maxForwards {
		asking.Go(func() {
			handler.ServeDNS(&recorder{client: overUDP(1)}, new(dns.Msg).SetQuestion(fmt.Sprintf("silent.%d.test.", i), dns.TypeA))
			refused <- struct{}{}
		})
		select {
		case <-o.held:
		case <-refused:
		}
	}
	if reply, _ := exchange(t, handler, overUDP(2), new(dns.Msg).SetQuestion("good.test.", dns.TypeA)); len(reply.Answer) != 1 {
		t.Errorf("the neighbour got %v", reply)
	}
}
