// Package dns answers a node's own pods: names of the cluster from the cache, and others from the node's name servers.
package dns

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/netutil"

	"berth/internal/agent/network/clustercache"
)

const (
	// maxForwards and maxConnections keep one pod from using up the agent's descriptors.
	maxForwards    = 512
	maxConnections = 256
	// forwardTimeout lets a second name server be asked within a resolver's usual 5 s.
	forwardTimeout = 2 * time.Second
	// maxAliases ends a loop of ExternalName Services.
	maxAliases = 8
	// ednsSize fits every pod's MTU.
	ednsSize = 1232
)

// Options configure a Server.
type Options struct {
	Cache  *clustercache.Cache
	Domain string
	// Known reports whether the cache has been filled. Until then, a missing name proves nothing.
	Known func() bool
	// Admits reports whether a client is one of the node's pods.
	Admits func(netip.Addr) bool
	// Private are the ranges about which no outside server is asked.
	Private []netip.Prefix
	// Upstreams are asked in order.
	Upstreams func() []netip.AddrPort
}

// Server is a dns.Handler.
type Server struct {
	Options
	zone     zone
	forwards chan struct{}
}

// New returns a Server that does not listen yet.
func New(options Options) *Server {
	return &Server{Options: options, zone: zone{options.Cache, dns.CanonicalName(options.Domain)}, forwards: make(chan struct{}, maxForwards)}
}

// Serve answers on UDP and TCP until ctx ends or it fails.
func (s *Server) Serve(ctx context.Context, address netip.AddrPort) error {
	packets, err := net.ListenPacket("udp4", address.String())
	if err != nil {
		return fmt.Errorf("opening the UDP port: %w", err)
	}
	defer func() { _ = packets.Close() }()
	streams, err := net.Listen("tcp4", address.String())
	if err != nil {
		return fmt.Errorf("opening the TCP port: %w", err)
	}
	defer func() { _ = streams.Close() }()
	ended := make(chan error, 2)
	for _, server := range []*dns.Server{{PacketConn: packets, Handler: s, UDPSize: ednsSize}, {Listener: netutil.LimitListener(streams, maxConnections), Handler: s}} {
		go func() { ended <- server.ActivateAndServe() }()
	}
	select {
	case err = <-ended:
	case <-ctx.Done():
	}
	return errors.Join(err, ctx.Err())
}

// ServeDNS implements dns.Handler. The library lets through only requests with one question.
func (s *Server) ServeDNS(w dns.ResponseWriter, request *dns.Msg) {
	client, _ := netip.ParseAddrPort(w.RemoteAddr().String())
	transport := w.RemoteAddr().Network()
	reply := new(dns.Msg).SetRcode(request, dns.RcodeRefused)
	if s.Admits(client.Addr().Unmap()) && request.Opcode == dns.OpcodeQuery && len(request.Question) == 1 {
		reply = s.answer(request, transport, 0)
	}
	size := dns.MinMsgSize
	if edns := request.IsEdns0(); edns != nil {
		size = min(int(edns.UDPSize()), ednsSize)
		if reply.IsEdns0() == nil {
			reply.SetEdns0(ednsSize, edns.Do())
		}
	}
	if transport == "tcp" {
		size = dns.MaxMsgSize
	}
	reply.Truncate(size)
	// A client that has gone cannot be told.
	_ = w.WriteMsg(reply)
}

func (s *Server) answer(request *dns.Msg, transport string, aliases int) *dns.Msg {
	question := request.Question[0]
	var records []dns.RR
	exists := false
	inZone := dns.IsSubDomain(s.zone.domain, question.Name)
	address, isReverse := reverseAddress(question.Name)
	if inZone {
		records, exists = s.zone.lookup(question.Name)
	} else if isReverse {
		records = s.zone.pointers(question.Name, address)
		exists = len(records) > 0
	}
	if !inZone && !exists && (!isReverse || !slices.ContainsFunc(s.Private, func(p netip.Prefix) bool { return p.Contains(address) })) {
		reply := s.forward(request, transport)
		// A Service's full name has too few dots to be tried first, so the node's search domains are put after it. musl gives up at a failure there.
		if reply.Rcode == dns.RcodeServerFailure && strings.Contains(strings.ToLower(question.Name), ".svc."+s.zone.domain) {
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
	case !exists && !s.Known():
		reply.Rcode = dns.RcodeServerFailure
	case !exists:
		reply.Rcode = dns.RcodeNameError
	}
	if len(reply.Answer) == 0 && inZone {
		reply.Ns = []dns.RR{s.zone.authority()}
	}
	s.complete(reply, transport, aliases)
	return reply
}

// complete follows an alias, and adds the addresses of SRV records' targets.
func (s *Server) complete(reply *dns.Msg, transport string, aliases int) {
	for _, record := range reply.Answer {
		switch record := record.(type) {
		case *dns.SRV:
			addresses, _ := s.zone.lookup(record.Target)
			reply.Extra = append(reply.Extra, slices.DeleteFunc(addresses, func(r dns.RR) bool { return r.Header().Rrtype != dns.TypeA })...)
		case *dns.CNAME:
			if kind := reply.Question[0].Qtype; kind != dns.TypeCNAME && aliases == maxAliases {
				reply.Rcode = dns.RcodeServerFailure
			} else if kind != dns.TypeCNAME {
				target := s.answer(new(dns.Msg).SetQuestion(record.Target, kind), transport, aliases+1)
				reply.Answer = append(reply.Answer, target.Answer...)
				reply.Rcode = target.Rcode
				reply.Truncated = target.Truncated
			}
		}
	}
	reply.Extra = dns.Dedup(reply.Extra, nil)
}

func (s *Server) forward(request *dns.Msg, transport string) *dns.Msg {
	failure := new(dns.Msg).SetRcode(request, dns.RcodeServerFailure)
	failure.RecursionAvailable = true
	select {
	case s.forwards <- struct{}{}:
		defer func() { <-s.forwards }()
	default:
		return failure
	}
	client := dns.Client{Net: transport, Timeout: forwardTimeout}
	for _, upstream := range s.Upstreams() {
		if reply, _, err := client.Exchange(request, upstream.String()); err == nil && reply.Rcode != dns.RcodeRefused && reply.Rcode != dns.RcodeServerFailure {
			return reply
		}
	}
	return failure
}
