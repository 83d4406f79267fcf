package clusternet

import (
	"context"
	"reflect"
	"time"

	"berth/internal/agent/network/clustercache"
	"berth/internal/statefile"
)

// storeEvery spares the disk in a rollout. The kernel has the newest rules unless the machine restarts.
const storeEvery = time.Second

// stored is a stored format: all that the node needs for its network without the API server.
type stored struct {
	Node  string `json:"node"`
	Facts facts  `json:"facts"`
	// Whole means that Cache has the slices and the nodes, and not only the Services.
	Whole bool                  `json:"whole,omitempty"`
	Cache clustercache.Snapshot `json:"directory"`
}

func stateFile(path string) statefile.File[stored] { return statefile.File[stored]{Path: path} }

func (m *Member) restore() {
	last, found, err := stateFile(m.StatePath).Load()
	if err != nil {
		m.Log.Warn("cannot read the last known Services; they come again from the API server", "error", err)
	}
	if !found || last.Node != m.Node {
		return
	}
	whole := last.Whole && m.Serves(last.Facts.Berth)
	if !whole {
		last.Cache.Slices, last.Cache.Peers = nil, nil
	}
	m.cache.Restore(last.Cache)
	m.progress = progress{facts: last.Facts, services: true, slices: whole, nodes: whole}
	if whole {
		m.place(last.Facts, last.Cache.Peers)
	}
}

// Halting is called before a shutdown stops the pods. They then leave their Services, but the node stores that they are
// in them: they run again after the boot, when there may be no control plane to list them.
func (m *Member) Halting() {
	m.beforeHalt.Store(new(m.cache.Snapshot()))
	m.Policies.Halting()
}

func (m *Member) snapshotToStore() clustercache.Snapshot {
	// In this order, no snapshot that is returned shows the halt.
	current := m.cache.Snapshot()
	if before := m.beforeHalt.Load(); before != nil {
		return *before
	}
	return current
}

func (m *Member) keepStored(ctx context.Context) {
	var saved stored
	for failing, last := false, false; !last; {
		last = ctx.Err() != nil
		cacheMoved := m.cache.Moved()
		p, progressMoved := m.now()
		retry := false
		if whole := p.slices && p.nodes; p.Known && p.liveServices && (whole || !m.Serves(p.Berth)) {
			draft := stored{Node: m.Node, Facts: p.facts, Whole: whole, Cache: m.snapshotToStore()}
			if !reflect.DeepEqual(draft, saved) {
				err := stateFile(m.StatePath).SaveDurably(draft)
				if err == nil {
					saved = draft
				} else if !failing {
					m.Log.Warn("cannot store the Services, so a restart without the API server would go by older ones", "error", err)
				}
				failing, retry = err != nil, err != nil
				// After the end of ctx comes one more round. Progress does not wait, as no pod starts offline without the node's range.
				select {
				case <-ctx.Done():
				case <-progressMoved:
				case <-time.After(storeEvery):
				}
			}
		}
		if !retry {
			select {
			case <-ctx.Done():
			case <-cacheMoved:
			case <-progressMoved:
			}
		}
	}
}
