package history

import "time"

// timeToNotice is how long the controllers may go on counting a pod that has failed by itself, as their view lags the store.
const timeToNotice = 10 * time.Second

func (p Pod) active() bool    { return p.Deleted.IsZero() && !p.Ended }
func (p Pod) available() bool { return p.active() && p.Ready }

// checkRollouts looks at every revision.
func checkRollouts(h History) (found []Breach) {
	for _, bounds := range h.Rollouts {
		pods, failed := map[string]Pod{}, map[string]time.Time{}
		for _, c := range h.Store {
			if c.Resource != Pods || c.Pod.App != bounds.App || c.Seen.Before(bounds.From) || !bounds.Until.IsZero() && c.Seen.After(bounds.Until) {
				continue
			}
			before, existed := pods[c.Key]
			pods[c.Key] = c.Pod
			if c.Removed {
				delete(pods, c.Key)
			}
			takenAway := before.available() && (c.Removed || !c.Pod.Deleted.IsZero()) && !evicted(c, h.Faults)
			if before.available() && !c.Pod.available() && !takenAway {
				failed[c.Key] = c.Seen
			} else if c.Pod.available() {
				delete(failed, c.Key)
			}
			active, available := count(pods, Pod.active), count(pods, Pod.available)
			unnoticed := count(failed, func(at time.Time) bool { return c.Seen.Sub(at) < timeToNotice })
			if most := bounds.Replicas + bounds.MaxSurge; !existed && active > most {
				found = append(found, breach(ErrRolloutBounds, c.Key, "it makes %d pods at revision %d, and %d are allowed", active, c.Revision, most))
			}
			if least := bounds.Replicas - bounds.MaxUnavailable; takenAway && available+unnoticed < least {
				found = append(found, breach(ErrRolloutBounds, c.Key, "its deletion at revision %d leaves %d available, and %d must stay", c.Revision, available, least))
			}
		}
	}
	return found
}

func count[T any](byName map[string]T, counts func(T) bool) (n int) {
	for _, value := range byName {
		if counts(value) {
			n++
		}
	}
	return n
}
