package history

import "slices"

// checkWrites requires that each acknowledged write is in the store, right after the one that it replaced,
// and that no later read goes back behind it.
func checkWrites(h History) (found []Breach) {
	type entry struct {
		value string
		basis int64
	}
	stored, newest := map[Version]entry{}, map[string]int64{}
	for _, c := range h.Store {
		if c.Resource == ConfigMaps {
			stored[c.Version], newest[c.Key] = entry{c.Value, newest[c.Key]}, c.Revision
		}
	}
	answered := slices.DeleteFunc(slices.Clone(h.Operations), func(op Operation) bool { return !op.Acknowledged })
	byCall := slices.SortedFunc(slices.Values(answered), func(a, b Operation) int { return a.Call.Compare(b.Call) })
	byReturn := slices.SortedFunc(slices.Values(answered), func(a, b Operation) int { return a.Return.Compare(b.Return) })
	known := map[string]int64{}
	for _, op := range byCall {
		for ; len(byReturn) > 0 && byReturn[0].Return.Before(op.Call); byReturn = byReturn[1:] {
			known[byReturn[0].Key] = max(known[byReturn[0].Key], byReturn[0].Revision)
		}
		switch entry, present := stored[Version{Key: op.Key, Revision: op.Revision}]; {
		case !present && op.Revision != 0 || entry.value != op.Value:
			found = append(found, breach(ErrWriteLost, op.Key, "the API had %q at revision %d, and the store has %q", op.Value, op.Revision, entry.value))
		case op.Write && entry.basis != op.Basis:
			found = append(found, breach(ErrWriteLost, op.Key, "revision %d was to replace %d, and replaced %d", op.Revision, op.Basis, entry.basis))
		case op.Revision < known[op.Key]:
			found = append(found, breach(ErrWriteLost, op.Key, "a request at %s got revision %d, after %d was acknowledged", clock(op.Call), op.Revision, known[op.Key]))
		}
	}
	return found
}

// CheckWatches requires that each watch has seen just what the store has, in its order: up to the end, unless it was told to list again.
func CheckWatches(h History) (found []Breach) {
	for _, watch := range h.Watches {
		var due []Version
		for _, c := range h.Store {
			if c.Resource == watch.Resource && c.Revision > watch.From {
				due = append(due, c.Version)
			}
		}
		same := 0
		for same < min(len(due), len(watch.Events)) && due[same] == watch.Events[same] {
			same++
		}
		if same < len(watch.Events) || same < len(due) && !watch.Expired {
			found = append(found, breach(ErrWatchBroken, watch.Resource, "after %d changes from revision %d it saw %v, where the store has %v",
				same, watch.From, firstFew(watch.Events[same:]), firstFew(due[same:])))
		}
	}
	return found
}

func firstFew(versions []Version) []Version { return versions[:min(len(versions), 3)] }
