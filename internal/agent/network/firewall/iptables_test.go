package firewall

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestRulesForIPTables(t *testing.T) {
	pods := netip.MustParsePrefix("10.87.0.0/16")
	for want, rule := range map[string]Rule{
		"-s 10.87.0.0/16 ! -o berth0 -j MASQUERADE":                          When(From(pods), DoesNotLeaveBy("berth0")).Then(Masquerade()),
		"! -d 10.87.0.0/16 -j MASQUERADE --random-fully":                     When(NotTo(pods), OneIn(1)).Then(MasqueradeRandomly()),
		"-i veth+ -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP": When(ArrivesOn("veth+"), ConnectionIsNot(UnderWay|Translated)).Then(Drop()),
		"-m comment --comment berth -m connlabel --label 110 -j BERTH-A":     When(HasLabel(LabelService)).Then(Jump("BERTH-A")).Commented("berth"),
	} {
		if got, err := rule.arguments(); err != nil || strings.Join(got, " ") != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestACommentOfSeveralWordsIsOneArgument(t *testing.T) {
	changes := NAT.parse("").Begin()
	changes.Delete("OUTPUT", When(ToLocal()).Then(Return()).Commented("two words"))
	const want = `-D OUTPUT -m comment --comment "two words" -m addrtype --dst-type LOCAL -j RETURN`
	if script, err := changes.Script(); err != nil || len(script) != 1 || script[0] != want {
		t.Errorf("got %q, %v", script, err)
	}
}

func TestWhatIPTablesCouldMisreadIsRefused(t *testing.T) {
	for name, rule := range map[string]Rule{
		"a link with an option":   When(ArrivesOn("eth0 -j ACCEPT")).Then(Drop()),
		"a link with a new line":  When(ArrivesOn("eth0\n")).Then(Drop()),
		"a link without a name":   When(LeavesBy("")).Then(Drop()),
		"a comment with a quote":  Always(Drop()).Commented(`a"`),
		"IPv6":                    When(From(netip.MustParsePrefix("2001:db8::/32"))).Then(Drop()),
		"a match that it lacks":   When(HasListener()).Then(Drop()),
		"an action that it lacks": Always(KeepDestination()),
		"two actions":             Always(Masquerade(), Accept()),
	} {
		changes := Filter.parse("").Begin()
		changes.Append("INPUT", rule)
		if script, err := changes.Script(); err == nil {
			t.Errorf("%s: got %q", name, script)
		}
	}
}

func TestAChainIsWrittenOnlyIfItDiffers(t *testing.T) {
	script := func(listed string, rules ...Rule) []string {
		changes := Filter.parse(listed).Begin()
		changes.SetChain("BERTH-A", rules)
		commands, err := changes.Script()
		if err != nil {
			t.Fatal(err)
		}
		return commands
	}
	first, second := When(ArrivesOn("a")).Then(Accept()), Always(Drop())
	written := script("", first, second)
	if len(written) != 3 || written[0] != ":BERTH-A - [0:0]" || written[2] != "-A BERTH-A -j DROP" {
		t.Fatalf("got %q", written)
	}
	listed := "-N BERTH-A\n" + strings.Join(written[1:], "\n")
	if got := script(listed, first, second); got != nil {
		t.Errorf("a chain that is in place gave %q", got)
	}
	if got := script("-N BERTH-A\n"+written[1], first, second); !slices.Equal(got, written) {
		t.Errorf("a chain that has lost a rule gave %q", got)
	}
	if got := script(listed, first, Always(Return())); len(got) != 3 {
		t.Errorf("a change of the last rule gave %q", got)
	}
}
