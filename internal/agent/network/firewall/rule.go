// Package firewall is the only writer of the machine's firewall. Its callers state rules as typed data, and it compiles
// them for Berth's own nftables tables, or for iptables where only that can overrule a policy.
package firewall

import (
	"errors"
	"fmt"
	"slices"
)

// Rule takes its actions on a packet that has all of its matches.
type Rule struct {
	Matches []Match
	Actions []Action
	Comment string
}

// When starts a rule.
func When(matches ...Match) Rule { return Rule{Matches: matches} }

// AcceptWhen is a rule that accepts what it matches.
func AcceptWhen(matches ...Match) Rule { return When(matches...).Then(Accept()) }

// DropWhen is a rule that drops what it matches.
func DropWhen(matches ...Match) Rule { return When(matches...).Then(Drop()) }

// Always is a rule without a match.
func Always(actions ...Action) Rule { return Rule{Actions: actions} }

// And returns the rule with further matches.
func (r Rule) And(matches ...Match) Rule {
	r.Matches = slices.Concat(r.Matches, matches)
	return r
}

// Then returns the rule with further actions.
func (r Rule) Then(actions ...Action) Rule {
	r.Actions = slices.Concat(r.Actions, actions)
	return r
}

// Commented returns the rule with a comment.
func (r Rule) Commented(comment string) Rule {
	r.Comment = comment
	return r
}

// ForNFTables says the same without a match that has both Translated and another state.
func (r Rule) ForNFTables() []Rule {
	i := slices.IndexFunc(r.Matches, func(m Match) bool {
		return m.kind == matchState && State(m.number)&Translated != 0 && State(m.number) != Translated
	})
	if i < 0 {
		return []Rule{r}
	}
	with := func(matches ...Match) []Rule {
		changed := r
		changed.Matches = slices.Concat(r.Matches[:i], matches, r.Matches[i+1:])
		return changed.ForNFTables()
	}
	others := State(r.Matches[i].number) &^ Translated
	if r.Matches[i].negated {
		return with(ConnectionIsNot(others), ConnectionIsNot(Translated))
	}
	return append(with(ConnectionIs(others)), with(ConnectionIsNot(others), ConnectionIs(Translated))...)
}

// Equal reports whether two rules say the same.
func (r Rule) Equal(other Rule) bool {
	return slices.Equal(r.Matches, other.Matches) && slices.Equal(r.Actions, other.Actions) && r.Comment == other.Comment
}

// Family is that of the addresses which the rule names. It fails if they are of both, or if one is not valid.
func (r Rule) Family() (Family, error) {
	var families []Family
	for _, match := range r.Matches {
		if match.kind == matchSource || match.kind == matchDestination {
			families = append(families, FamilyOf(match.prefix.Addr()))
		}
	}
	for _, action := range r.Actions {
		if action.kind == actionDNAT || action.kind == actionSNAT {
			families = append(families, FamilyOf(action.to.Addr()))
		}
	}
	families = slices.Compact(families)
	switch {
	case len(families) == 0:
		return AnyFamily, nil
	case slices.Contains(families, AnyFamily):
		return AnyFamily, errors.New("a rule names an address that is not valid")
	case len(families) > 1:
		return AnyFamily, errors.New("a rule names both IPv4 and IPv6 addresses")
	}
	return families[0], nil
}

// checkFamily keeps a rule out of a table in which it would compare the wrong bytes.
func (r Rule) checkFamily(table Family) error {
	family, err := r.Family()
	if err != nil {
		return err
	}
	if family != AnyFamily && family != table {
		return fmt.Errorf("a rule of the family %s cannot go into a table of the family %s", family, table)
	}
	return nil
}
