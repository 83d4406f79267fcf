package localstore

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

// ParseClaim takes NAMESPACE/NAME, or a NAME in the default namespace.
func ParseClaim(text string) (types.NamespacedName, error) {
	claim := types.NamespacedName{Namespace: metav1.NamespaceDefault, Name: text}
	if namespace, name, qualified := strings.Cut(text, "/"); qualified {
		claim = types.NamespacedName{Namespace: namespace, Name: name}
	}
	if len(validation.IsDNS1123Label(claim.Namespace))+len(validation.IsDNS1123Subdomain(claim.Name)) > 0 {
		return claim, fmt.Errorf("%q cannot be a claim; write NAMESPACE/NAME, as in default/data-db-0", text)
	}
	return claim, nil
}

// Find takes an entry's name or its claim's. Of a claim's entries it takes those in the first of the groups of states that has any.
// It never chooses between two.
func (s Store) Find(name string, groups ...[]State) (Entry, error) {
	entries, err := s.Entries()
	if err != nil {
		return Entry{}, err
	}
	if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Name == name }); i >= 0 {
		return entries[i], nil
	}
	// A name that no claim can have matches none.
	claim, _ := ParseClaim(name)
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.ClaimName() != claim })
	for _, states := range groups {
		matches := slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !slices.Contains(states, e.State) })
		if len(matches) == 1 {
			return matches[0], nil
		}
		if len(matches) > 1 {
			return Entry{}, fmt.Errorf("claim %s has had several volumes; name one of them:%s", claim, listed(matches))
		}
	}
	if len(entries) > 0 {
		return Entry{}, fmt.Errorf("claim %s has no volume here in one of the states %s. It has:%s", claim, slices.Concat(groups...), listed(entries))
	}
	return Entry{}, fmt.Errorf("%s has no volume or claim %q; berth-agent volumes lists this node's", s.Dir, name)
}

func listed(entries []Entry) string {
	var lines strings.Builder
	for _, entry := range entries {
		fmt.Fprintf(&lines, "\n  %s (%s)", entry.Name, entry.State)
	}
	return lines.String()
}
