package firewall

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
)

func TestIntervalsCoverJustTheirPrefixesAndNeverOverlap(t *testing.T) {
	address := func(last int) netip.Addr { return netip.AddrFrom4([4]byte{255, 255, 255, byte(last)}) }
	for seed := range uint64(200) {
		random, prefixes := rand.New(rand.NewPCG(seed, 0)), []netip.Prefix{{}, netip.MustParsePrefix("::/0")}
		for range random.IntN(8) {
			prefixes = append(prefixes, netip.PrefixFrom(address(random.IntN(256)), 25+random.IntN(8)))
		}
		elements := intervals(prefixes, IPv4)
		for last := range 256 {
			depth := 0
			for _, element := range elements {
				switch key, _ := netip.AddrFromSlice(element.Key); {
				case address(last).Less(key):
				case element.IntervalEnd:
					depth--
				default:
					depth++
				}
			}
			want := 0
			if slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(address(last)) }) {
				want = 1
			}
			if depth != want {
				t.Fatalf("seed %d: %s is in %d intervals of %v", seed, address(last), depth, prefixes)
			}
		}
	}
}
