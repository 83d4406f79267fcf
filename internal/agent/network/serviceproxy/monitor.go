package serviceproxy

import (
	"context"

	"berth/internal/agent/network/firewall"
)

// Loss says what a deletion in the firewall may have taken.
type Loss int

const (
	// Rules means that the table may have been flushed. Present tells, as the Proxy's own changes look the same.
	Rules Loss = iota
	// Table means that it was deleted. What stands in its place may be an old copy, from a saved rule set.
	Table
)

// WatchLosses calls lost for deletions in the table until ctx ends or it fails. It calls ready once it can miss none.
func (s Scope) WatchLosses(ctx context.Context, ready func(), lost func(Loss)) error {
	return firewall.Watch(ctx, ready, func(change firewall.Change) {
		switch ours := change.Table == s.table().Name; {
		case ours && change.Kind == firewall.TableDeleted:
			lost(Table)
		case ours && change.Kind == firewall.RuleDeleted, change.Kind == firewall.Missed:
			lost(Rules)
		}
	})
}
