package peers

import (
	"strings"
	"testing"
)

func TestWhereTheOtherServersAreAsked(t *testing.T) {
	a, b, c := Location{"a:6443", "10.0.0.1:6443"}, Location{"b:6443", "10.0.0.2:6443"}, Location{"c:6443", "10.0.0.3:6443"}
	balanced := func(l Location) Location { return Location{"balancer:6443", l.Own} }
	for name, test := range map[string]struct {
		self    Location
		running []Location
		want    string
	}{
		"alone":                        {a, []Location{a}, ""},
		"each with an address":         {a, []Location{c, a, b}, "b:6443 c:6443"},
		"all behind one":               {balanced(a), []Location{balanced(a), balanced(b), balanced(c)}, "10.0.0.2:6443 10.0.0.3:6443"},
		"the others behind one":        {a, []Location{a, balanced(b), balanced(c)}, "10.0.0.2:6443 10.0.0.3:6443"},
		"this one not listed yet":      {balanced(a), []Location{balanced(b)}, "10.0.0.2:6443"},
		"one listed twice":             {a, []Location{a, b, b}, "b:6443"},
		"one that has no location yet": {a, []Location{a, {}}, ""},
	} {
		if got := strings.Join(addressesOfOthers(test.self, test.running), " "); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
