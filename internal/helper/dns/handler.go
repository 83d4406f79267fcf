// Package dns answers a node's own pods: names of the cluster from the agent's journal, and others from the node's name servers.
package dns

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/miekg/dns"

	"berth/internal/helper/names"
	"berth/internal/resolvconf"
)

const (
	// maxAliases ends a loop of ExternalName Services.
	maxAliases = 8
	// ednsSize fits every pod's MTU.
	ednsSize = 1232
)

// Handler is a dns.Handler.
type Handler struct {
	services  *names.Table
	forwarder *forwarder
	settings  atomic.Pointer[names.Settings]
}

// NewHandler refuses everybody until it is configured.
func NewHandler(services *names.Table) *Handler {
	h := &Handler{services: services, forwarder: newForwarder()}
	h.Configure(names.Settings{})
	return h
}

// Configure holds from the next question on.
func (h *Handler) Configure(settings names.Settings) { h.settings.Store(&settings) }

// sender is where a question comes from.
type sender struct {
	address netip.Addr
	// transport is "udp" or "tcp".
	transport string
}

func senderAt(remote net.Addr) sender {
	// What has no address is nobody's pod.
	address, _ := netip.ParseAddrPort(remote.String())
	return sender{address: address.Addr().Unmap(), transport: remote.Network()}
}

// query is the work on one question.
type query struct {
	*names.Settings
	zone      zone
	forwarder *forwarder
	sender    sender
}

func within(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(address) })
}

// ServeDNS implements dns.Handler. The library lets through only requests with one question.
func (h *Handler) ServeDNS(w dns.ResponseWriter, request *dns.Msg) {
	q := query{Settings: h.settings.Load(), forwarder: h.forwarder, sender: senderAt(w.RemoteAddr())}
	q.zone = zone{services: h.services, domain: dns.CanonicalName(q.Domain)}
	reply := new(dns.Msg).SetRcode(request, dns.RcodeRefused)
	if within(q.Clients, q.sender.address) && request.Opcode == dns.OpcodeQuery && len(request.Question) == 1 {
		h.services.Refresh()
		reply = q.answer(request, 0)
	}
	size := dns.MinMsgSize
	if edns := request.IsEdns0(); edns != nil {
		size = min(int(edns.UDPSize()), ednsSize)
		reply.SetEdns0(ednsSize, edns.Do())
	}
	if q.sender.transport == "tcp" {
		size = dns.MaxMsgSize
	}
	reply.Truncate(size)
	// A client that has gone cannot be told.
	_ = w.WriteMsg(reply)
}

func (q query) answer(request *dns.Msg, aliases int) *dns.Msg {
	question := request.Question[0]
	var records []dns.RR
	exists := false
	inZone := dns.IsSubDomain(q.zone.domain, question.Name)
	address, isReverse := reverseAddress(question.Name)
	if inZone {
		records, exists = q.zone.lookup(question.Name)
	} else if isReverse {
		records = q.zone.pointers(question.Name, address)
		exists = len(records) > 0
	}
	if !inZone && !exists && (!isReverse || !within(q.Private, address)) {
		reply := q.forwarder.forward(request, q.sender, q.upstreams())
		// A Service's full name has too few dots to be tried first, so the node's search domains are put after it. musl gives up at a failure there.
		if reply.Rcode == dns.RcodeServerFailure && strings.Contains(strings.ToLower(question.Name), ".svc."+q.zone.domain) {
			reply.Rcode = dns.RcodeNameError
		}
		return reply
	}
	reply := new(dns.Msg).SetReply(request)
	reply.Authoritative, reply.RecursionAvailable = true, true
	for _, record := range records {
		if kind := record.Header().Rrtype; kind == question.Qtype || kind == dns.TypeCNAME || question.Qtype == dns.TypeANY {
			reply.Answer = append(reply.Answer, record)
		}
	}
	// Most clients take the first address.
	rand.Shuffle(len(reply.Answer), func(i, j int) { reply.Answer[i], reply.Answer[j] = reply.Answer[j], reply.Answer[i] })
	switch {
	case !exists && !q.zone.services.Known():
		reply.Rcode = dns.RcodeServerFailure
	case !exists:
		reply.Rcode = dns.RcodeNameError
	}
	if len(reply.Answer) == 0 && inZone {
		reply.Ns = []dns.RR{q.zone.authority()}
	}
	q.complete(reply, aliases)
	return reply
}

// complete follows an alias, and adds the addresses of SRV records' targets.
func (q query) complete(reply *dns.Msg, aliases int) {
	for _, record := range reply.Answer {
		switch record := record.(type) {
		case *dns.SRV:
			addresses, _ := q.zone.lookup(record.Target)
			reply.Extra = append(reply.Extra, slices.DeleteFunc(addresses, func(r dns.RR) bool { return r.Header().Rrtype != dns.TypeA })...)
		case *dns.CNAME:
			if kind := reply.Question[0].Qtype; kind != dns.TypeCNAME && aliases == maxAliases {
				reply.Rcode = dns.RcodeServerFailure
			} else if kind != dns.TypeCNAME {
				target := q.answer(new(dns.Msg).SetQuestion(record.Target, kind), aliases+1)
				reply.Answer = append(reply.Answer, target.Answer...)
				reply.Rcode = target.Rcode
				reply.Truncated = target.Truncated
			}
		}
	}
	reply.Extra = dns.Dedup(reply.Extra, nil)
}

// upstreams are read for each question, so a new lease takes effect at once, with or without the agent.
func (q query) upstreams() []netip.AddrPort {
	servers := slices.Clone(q.Upstreams)
	if config, err := resolvconf.Read(q.ResolvConf); err == nil && len(config.Servers) > 0 {
		servers = config.Addresses()
	}
	// A node may name this server to resolve Services itself. A question sent there would go round in a circle.
	return slices.DeleteFunc(servers, func(server netip.AddrPort) bool { return server.Addr() == q.Address.Addr() })
}
