package firewall

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// plainWord is a name that iptables-restore cannot take for an option, a quote or a second argument.
var plainWord = regexp.MustCompile(`^[\w.][\w.@-]*\+?$`)

// IsPlainLink reports whether a rule for iptables can name a link, and no other with it.
func IsPlainLink(name string) bool {
	return plainWord.MatchString(name) && !strings.HasSuffix(name, "+")
}

// arguments compiles a rule for iptables, which is for IPv4 and takes one action.
func (r Rule) arguments() ([]string, error) {
	if err := r.checkFamily(IPv4); err != nil {
		return nil, err
	}
	if len(r.Actions) != 1 {
		return nil, fmt.Errorf("a rule for iptables has %d actions", len(r.Actions))
	}
	var all, names []string
	if r.Actions[0].kind == actionJump {
		names = append(names, r.Actions[0].name)
	}
	if r.Comment != "" {
		names = append(names, strings.Split(r.Comment, " ")...)
		all = []string{"-m", "comment", "--comment", r.Comment}
	}
	for _, match := range r.Matches {
		arguments, err := match.arguments()
		if err != nil {
			return nil, err
		}
		all = append(all, arguments...)
		if match.kind == matchInLink || match.kind == matchOutLink {
			names = append(names, match.name)
		}
	}
	for _, name := range names {
		if !plainWord.MatchString(name) {
			return nil, fmt.Errorf("a rule for iptables cannot hold the name %q", name)
		}
	}
	target, err := r.Actions[0].arguments()
	return append(all, target...), err
}

func (m Match) arguments() ([]string, error) {
	option := func(name, value string) []string {
		if m.negated {
			return []string{"!", name, value}
		}
		return []string{name, value}
	}
	switch m.kind {
	case matchAll:
		return nil, nil
	case matchSource:
		return option("-s", m.prefix.String()), nil
	case matchDestination:
		return option("-d", m.prefix.String()), nil
	case matchInLink:
		return option("-i", m.name), nil
	case matchOutLink:
		return option("-o", m.name), nil
	case matchLocalDestination:
		return slices.Concat([]string{"-m", "addrtype"}, option("--dst-type", "LOCAL")), nil
	case matchState:
		return slices.Concat([]string{"-m", "conntrack"}, option("--ctstate", State(m.number).names())), nil
	case matchLabel:
		return slices.Concat([]string{"-m", "connlabel"}, option("--label", strconv.Itoa(int(m.number)))), nil
	}
	return nil, fmt.Errorf("iptables has no match of kind %d", m.kind)
}

func (s State) names() string {
	var names []string
	for bit, name := range []string{"NEW", "RELATED", "ESTABLISHED", "DNAT"} {
		if s&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}

func (a Action) arguments() ([]string, error) {
	switch a.kind {
	case actionAccept:
		return []string{"-j", "ACCEPT"}, nil
	case actionDrop:
		return []string{"-j", "DROP"}, nil
	case actionReturn:
		return []string{"-j", "RETURN"}, nil
	case actionJump:
		return []string{"-j", a.name}, nil
	case actionMasquerade:
		return []string{"-j", "MASQUERADE"}, nil
	case actionMasqueradeRandomly:
		return []string{"-j", "MASQUERADE", "--random-fully"}, nil
	}
	return nil, fmt.Errorf("iptables has no action of kind %d", a.kind)
}
