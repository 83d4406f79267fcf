package firewall

import (
	"net/netip"
	"slices"
	"testing"
)

func TestARuleKnowsItsFamily(t *testing.T) {
	four, six := netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("2001:db8::/32")
	for name, test := range map[string]struct {
		rule      Rule
		four, six bool
	}{
		"no address":                 {When(ToLocal(), In(Source, "a")).Then(Accept()), true, true},
		"IPv4":                       {When(From(four), NotTo(four)).Then(Drop()), true, false},
		"IPv6":                       {When(To(six)).Then(DNAT(netip.MustParseAddrPort("[2001:db8::1]:80"))), false, true},
		"an address in the action":   {Always(DNAT(netip.MustParseAddrPort("192.0.2.1:80"))), true, false},
		"both":                       {When(From(four), To(six), To(four)).Then(Drop()), false, false},
		"an address that is missing": {When(NotFrom(netip.Prefix{})).Then(Drop()), false, false},
		"states that need two rules": {When(ConnectionIs(UnderWay | Translated)).Then(Accept()), false, false},
	} {
		for family, fits := range map[Family]bool{IPv4: test.four, IPv6: test.six} {
			if _, err := test.rule.expressions(family); (err == nil) != fits {
				t.Errorf("%s, in a table of the family %s: got %v", name, family, err)
			}
		}
	}
}

func TestARuleIsNotChangedByThoseMadeFromIt(t *testing.T) {
	start := When(ToLocal(), FromLocal(), HasListener())
	start.Matches = start.Matches[:1]
	first, second := start.And(PortIs(1)), start.And(PortIs(2))
	if first.Equal(second) || !first.Equal(When(ToLocal(), PortIs(1))) {
		t.Errorf("got %v and %v", first, second)
	}
}

func TestAnElementOfAnotherFamilyIsRefused(t *testing.T) {
	element := Element{Destination: netip.MustParseAddr("192.0.2.1"), Protocol: 6, Port: 0x1234}
	compiled, err := element.compile(Destination|Service, IPv4)
	if want := "\xc0\x00\x02\x01\x06\x00\x00\x00\x12\x34\x00\x00"; err != nil || string(compiled.Key) != want {
		t.Errorf("got %x, %v", compiled.Key, err)
	}
	if _, err := element.compile(Destination|Service, IPv6); err == nil {
		t.Error("an IPv4 address went into an IPv6 set")
	}
}

func TestMixedStatesAreSpeltOutForNFTables(t *testing.T) {
	link := ArrivesOn("eth0")
	for name, c := range map[string]struct {
		rule Rule
		want []Rule
	}{
		"one kind": {AcceptWhen(ConnectionIs(UnderWay)), []Rule{AcceptWhen(ConnectionIs(UnderWay))}},
		"either": {AcceptWhen(ConnectionIs(UnderWay|Translated), link), []Rule{
			AcceptWhen(ConnectionIs(UnderWay), link), AcceptWhen(ConnectionIsNot(UnderWay), ConnectionIs(Translated), link),
		}},
		"neither": {DropWhen(link, ConnectionIsNot(UnderWay|Translated)), []Rule{DropWhen(link, ConnectionIsNot(UnderWay), ConnectionIsNot(Translated))}},
	} {
		if got := c.rule.ForNFTables(); !slices.EqualFunc(got, c.want, Rule.Equal) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
