package history

import (
	"slices"
	"time"
)

const (
	// minSignalToKill is the promised least time from the stop signal to SIGKILL.
	minSignalToKill = 2 * time.Second
	// slack is how late a busy machine may be with a kill. Being early is never allowed.
	slack = 2 * time.Second
	// timeToResume is what an agent may need to take up its pods once it and its runtime are back,
	// and timeToReconnect what it may need to hear from the API server again.
	timeToResume    = 5 * time.Second
	timeToReconnect = 15 * time.Second
	// strayHookFreeze is how long a shim waits for a dead dockerd to take a hook's output. It answers no call meanwhile.
	strayHookFreeze = 30 * time.Second
)

func (l *life) checkDeadlines() (found []Breach) {
	deletion, deleted := l.deletion()
	if !deleted {
		return nil
	}
	earliest := deletion.earliest.Add(deletion.grace)
	if l.forced() {
		earliest = deletion.earliest
	}
	for _, p := range l.inRole(Main) {
		killed := p.Gone.After(deletion.earliest) && p.Finished.IsZero() && !l.destroyed(p)
		if due := later(earliest, p.Signalled.Add(minSignalToKill-witnessLag)); killed && p.Gone.Before(due) {
			found = append(found, breach(ErrKilledEarly, l.name, "%s was signalled at %s and killed at %s, before %s", p.Container, clock(p.Signalled), clock(p.Gone), clock(due)))
		}
		if due := l.latestDeath(p, deletion); l.lastAlive(p).After(due) {
			found = append(found, breach(ErrOutlivedDeadline, l.name, "%s was due by %s, and died: %s", p.Container, clock(due), clock(p.Gone)))
		}
	}
	return found
}

// latestDeath counts the period from when the agent heard of the deletion, and adds the time in which it could not act.
func (l *life) latestDeath(p Process, d deletion) time.Time {
	heard := sooner(l.heardBy(later(d.latest, p.Started)), p.Signalled)
	var thawed time.Time
	for _, hook := range l.inRole(Hook) {
		if hook.Container == p.Container {
			heard = sooner(heard, hook.Started)
		}
		if l.hit(KillsDocker, hook.Started, hook.Started.Add(witnessLag)) {
			thawed = hook.Started.Add(strayHookFreeze + timeToResume)
		}
	}
	due := later(heard.Add(d.grace), thawed).Add(minSignalToKill + slack)
	for _, f := range l.faults {
		switch {
		case f.From.After(due) || f.To.Add(timeToResume).Before(heard):
		case f.Effects&RestartsAgent != 0 && l.forgot(d.earliest, f.To):
			due = later(due, l.heardBy(f.To).Add(d.grace+minSignalToKill+slack))
		case f.Effects&Stalls != 0:
			due = later(due, f.To.Add(timeToResume+minSignalToKill+slack))
		}
	}
	return due
}

// heardBy is when the agent must have acted on an update made at that moment.
func (l *life) heardBy(moment time.Time) time.Time {
	for _, f := range l.faults {
		switch {
		case f.From.After(moment.Add(slack)):
		case f.Effects&Deafens != 0:
			moment = later(moment, f.To.Add(timeToReconnect))
		case f.Effects&Stalls != 0:
			moment = later(moment, f.To.Add(timeToResume))
		}
	}
	return moment
}

func (l *life) checkHooks() (found []Breach) {
	deletion, _ := l.deletion()
	finished := map[string]Process{}
	for _, hook := range l.inRole(Hook) {
		if first, again := finished[hook.Container]; again && !l.recoversLostStart(first, hook.Started) && !l.forgot(deletion.earliest, hook.Started) {
			found = append(found, breach(ErrHookRepeated, l.name, "that of %s ran at %s and at %s", hook.Container, clock(first.Started), clock(hook.Started)))
		}
		if !hook.Finished.IsZero() {
			finished[hook.Container] = hook
		}
	}
	return found
}

func (l *life) checkDeparture() (found []Breach) {
	removal := slices.IndexFunc(l.changes, func(c Change) bool { return c.Removed })
	if removal < 0 || l.forced() {
		return nil
	}
	left := l.changes[removal].Seen
	for _, p := range l.processes {
		if l.lastAlive(p).After(left.Add(witnessLag)) {
			found = append(found, breach(ErrPodLeftEarly, l.name, "it left by %s; %s started at %s, and died: %s", clock(left), p.Container, clock(p.Started), clock(p.Gone)))
		}
	}
	return found
}
