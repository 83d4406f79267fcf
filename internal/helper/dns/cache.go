package dns

import (
	"container/list"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"
)

const (
	// maxCacheTime is that of CoreDNS in Kubernetes' default configuration.
	maxCacheTime = 30 * time.Second
	// cacheBytes holds about 1,500 usual answers, and entryOverhead is what each costs beside its name and message.
	cacheBytes    = 512 << 10
	entryOverhead = 200
)

// cacheKey has all of a request that can change the answer.
type cacheKey struct {
	question                                  dns.Question
	dnssec, checkingDisabled, wantsValidation bool
}

func keyOf(request *dns.Msg) cacheKey {
	key := cacheKey{question: request.Question[0], checkingDisabled: request.CheckingDisabled, wantsValidation: request.AuthenticatedData}
	key.question.Name = strings.ToLower(key.question.Name)
	if edns := request.IsEdns0(); edns != nil {
		key.dnssec = edns.Do()
	}
	return key
}

type cacheEntry struct {
	key      cacheKey
	packed   []byte
	stored   time.Time
	lifetime time.Duration
}

func (e *cacheEntry) size() int { return entryOverhead + len(e.key.question.Name) + len(e.packed) }

// cache keeps the upstreams' answers, and drops the one that was used longest ago. It keeps no failure,
// as a resolver's second try after a lost packet must be a real one.
type cache struct {
	mu sync.Mutex
	// upstreams gave all of the entries. Others, as behind a VPN, may have other answers.
	upstreams []netip.AddrPort
	entries   map[cacheKey]*list.Element
	byUse     list.List
	bytes     int
}

func newCache() *cache { return &cache{entries: map[cacheKey]*list.Element{}} }

// get returns a copy, whose records have only their remaining time, or nil.
func (c *cache) get(key cacheKey, upstreams []netip.AddrPort, now time.Time) *dns.Msg {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(upstreams, c.upstreams) {
		c.upstreams = upstreams
		c.shrink(0)
	}
	element := c.entries[key]
	if element == nil {
		return nil
	}
	entry, reply := element.Value.(*cacheEntry), new(dns.Msg)
	age := now.Sub(entry.stored)
	if age >= entry.lifetime || reply.Unpack(entry.packed) != nil {
		c.remove(element)
		return nil
	}
	c.byUse.MoveToFront(element)
	for _, record := range slices.Concat(reply.Answer, reply.Ns, reply.Extra) {
		record.Header().Ttl -= min(uint32(age/time.Second), record.Header().Ttl)
	}
	reply.Authoritative = false
	return reply
}

func (c *cache) put(key cacheKey, upstreams []netip.AddrPort, reply *dns.Msg, now time.Time) {
	entry := &cacheEntry{key: key, stored: now, lifetime: lifetime(reply)}
	if entry.lifetime == 0 {
		return
	}
	reply.Compress = true
	packed, err := reply.Pack()
	if err != nil {
		return
	}
	entry.packed = slices.Clone(packed)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(upstreams, c.upstreams) {
		return
	}
	if old := c.entries[key]; old != nil {
		c.remove(old)
	}
	c.entries[key] = c.byUse.PushFront(entry)
	c.bytes += entry.size()
	c.shrink(cacheBytes)
}

func (c *cache) shrink(bytes int) {
	for c.bytes > bytes {
		c.remove(c.byUse.Back())
	}
}

func (c *cache) remove(element *list.Element) {
	entry := c.byUse.Remove(element).(*cacheEntry)
	delete(c.entries, entry.key)
	c.bytes -= entry.size()
}

// lifetime is 0 for a reply that must not be kept. That a name or a type is absent lasts as long as the zone's SOA record says.
func lifetime(reply *dns.Msg) time.Duration {
	if reply.Truncated || reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError {
		return 0
	}
	seconds, timed := uint32(maxCacheTime/time.Second), reply.Rcode == dns.RcodeSuccess && len(reply.Answer) > 0
	for _, record := range slices.Concat(reply.Answer, reply.Ns, reply.Extra) {
		seconds = min(seconds, record.Header().Ttl)
	}
	for _, record := range reply.Ns {
		if authority, isSOA := record.(*dns.SOA); isSOA {
			seconds, timed = min(seconds, authority.Minttl), true
		}
	}
	if !timed {
		return 0
	}
	return time.Duration(seconds) * time.Second
}
