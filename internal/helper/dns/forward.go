package dns

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	"berth/internal/helper/shares"
)

const (
	// maxForwards leaves one pod 128, which is less than the 150 that dnsmasq takes from all its clients together.
	maxForwards = 512
	// forwardTimeout lets a second name server be asked within a resolver's usual 5 s.
	forwardTimeout = 2 * time.Second
)

// forwarder asks the node's name servers.
type forwarder struct {
	slots *shares.Shares
	cache *cache
	now   func() time.Time
}

func newForwarder() *forwarder {
	return &forwarder{slots: shares.New(maxForwards), cache: newCache(), now: time.Now}
}

// forward returns a reply without an EDNS record. The upstreams are asked in order.
func (f *forwarder) forward(request *dns.Msg, from sender, upstreams []netip.AddrPort) *dns.Msg {
	key := keyOf(request)
	reply := f.cache.get(key, upstreams, f.now())
	if reply == nil && f.slots.Take(from.address) {
		reply = ask(request, from.transport, upstreams)
		f.slots.Release(from.address)
		if reply != nil {
			f.cache.put(key, upstreams, reply, f.now())
		}
	}
	if reply == nil {
		reply = &dns.Msg{MsgHdr: dns.MsgHdr{Response: true, Rcode: dns.RcodeServerFailure, RecursionAvailable: true}}
	}
	question := request.Question[0]
	reply.Id, reply.Question, reply.RecursionDesired = request.Id, request.Question, request.RecursionDesired
	// Some resolvers compare the name with their own spelling.
	for _, record := range reply.Answer {
		if strings.EqualFold(record.Header().Name, question.Name) {
			record.Header().Name = question.Name
		}
	}
	return reply
}

// ask returns nil if no server has an answer. It takes nothing from the request but what is in its cache key, and
// picks its own ID, as other pods will get the same answer.
func ask(request *dns.Msg, transport string, upstreams []netip.AddrPort) *dns.Msg {
	question := request.Question[0]
	own := &dns.Msg{
		MsgHdr:   dns.MsgHdr{Id: dns.Id(), RecursionDesired: true, CheckingDisabled: request.CheckingDisabled, AuthenticatedData: request.AuthenticatedData},
		Question: request.Question,
	}
	if edns := request.IsEdns0(); edns != nil {
		own.SetEdns0(ednsSize, edns.Do())
	}
	client := dns.Client{Net: transport, Timeout: forwardTimeout}
	for _, upstream := range upstreams {
		reply, _, err := client.Exchange(own, upstream.String())
		if err != nil || reply.Rcode == dns.RcodeRefused || reply.Rcode == dns.RcodeServerFailure {
			continue
		}
		if len(reply.Question) > 0 && (!strings.EqualFold(reply.Question[0].Name, question.Name) || reply.Question[0].Qtype != question.Qtype) {
			continue
		}
		reply.Extra = slices.DeleteFunc(reply.Extra, func(record dns.RR) bool { return record.Header().Rrtype == dns.TypeOPT })
		return reply
	}
	return nil
}
