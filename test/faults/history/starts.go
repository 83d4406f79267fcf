package history

// checkStarts requires that a container runs undisturbed until its pod is deleted, and never twice at once.
// One that exits by itself or is destroyed may run again.
func (l *life) checkStarts() (found []Breach) {
	deletion, deleted := l.deletion()
	previous := map[string]Process{}
	for _, p := range l.processes {
		if p.Role == Hook {
			continue
		}
		before, again := previous[p.Container]
		previous[p.Container] = p
		switch {
		case !again:
		case p.Role == Init && !l.recoversLostStart(before, p.Started):
			found = append(found, breach(ErrStartedTwice, l.name, "%s ran at %s and at %s", p.Container, clock(before.Started), clock(p.Started)))
		case l.lastAlive(before).After(p.Started.Add(witnessLag)):
			found = append(found, breach(ErrStartedTwice, l.name, "%s started at %s while its run from %s went on", p.Container, clock(p.Started), clock(before.Started)))
		case !before.Signalled.IsZero():
			found = append(found, breach(ErrStartedTwice, l.name, "%s started at %s, after it was stopped at %s", p.Container, clock(p.Started), clock(before.Signalled)))
		}
		disturbed := p.Signalled
		if p.Finished.IsZero() && !l.destroyed(p) {
			disturbed = sooner(disturbed, p.Gone)
		}
		if !disturbed.IsZero() && (!deleted || disturbed.Before(deletion.earliest)) {
			found = append(found, breach(ErrHealthyContainerStopped, l.name, "%s was signalled or killed at %s, when its pod was wanted", p.Container, clock(disturbed)))
		}
	}
	return found
}
