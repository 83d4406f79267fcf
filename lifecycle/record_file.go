package lifecycle

import "berth/internal/statefile"

func (w *worker) stateFile() statefile.File[datedRecord] {
	return statefile.File[datedRecord]{Path: w.folder.StatePath()}
}

func (w *worker) load() {
	dated, found, err := w.stateFile().Load()
	if err != nil {
		w.log.Warn("cannot read the pod's state; a stop in progress starts over", "error", err)
	}
	if found {
		w.stored = dated.readAt(readClocks())
	}
	w.state.record = w.stored
}

// save goes on after a failure: a full disk must not keep a pod from stopping.
func (w *worker) save() {
	// A file that is written during the removal could bring the folder back.
	removing := w.gone || w.tasks.cancels[step{kind: stepRemovePod}] != nil
	if removing || w.state.record.equal(w.stored) {
		return
	}
	if err := w.stateFile().Save(w.state.record.datedAt(readClocks())); err != nil {
		w.log.Warn("cannot store the pod's state; after a restart of the agent, a stop in progress would start over", "error", err)
		return
	}
	w.stored = w.state.record
}
