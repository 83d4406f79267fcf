package main

import (
	"net"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"
)

func TestResolveOnceShowsWhatARetryWouldHide(t *testing.T) {
	for name, c := range map[string]struct {
		// spoil changes the first reply, and says whether to send it.
		spoil func(*dns.Msg) bool
		want  string
	}{
		"answered": {func(*dns.Msg) bool { return true }, "192.0.2.1"},
		"lost":     {func(*dns.Msg) bool { return false }, ""},
		"failed":   {func(reply *dns.Msg) bool { reply.Rcode = dns.RcodeServerFailure; return true }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			socket, err := net.ListenPacket("udp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = socket.Close() }()
			var asked atomic.Int32
			go func() {
				// It ends when the socket is closed.
				_ = dns.ActivateAndServe(nil, socket, dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
					reply := new(dns.Msg).SetReply(request)
					header := dns.RR_Header{Name: request.Question[0].Name, Rrtype: dns.TypeA, Class: dns.ClassINET}
					reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(192, 0, 2, 1)}}
					if asked.Add(1) > 1 || c.spoil(reply) {
						_ = w.WriteMsg(reply)
					}
				}))
			}()
			got, err := resolveOnce(t.Context(), "web.test.", func(network, _ string) (net.Conn, error) { return net.Dial(network, socket.LocalAddr().String()) })
			if got != c.want || (err == nil) != (c.want != "") || asked.Load() != 1 {
				t.Errorf("got %q (%v) after %d questions, want %q after one", got, err, asked.Load(), c.want)
			}
		})
	}
}
