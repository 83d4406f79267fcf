package serviceproxy

import "context"

// WatchLosses is that of the scope's table.
func (s Scope) WatchLosses(ctx context.Context, recheck, rewrite func()) error {
	return s.table().WatchLosses(ctx, recheck, rewrite)
}
