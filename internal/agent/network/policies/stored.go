package policies

import (
	"context"
	"errors"
	"time"

	"berth/internal/agent/network/policyrules"
	"berth/internal/api/policyfeed"
	"berth/internal/statefile"
)

// storeEvery spares the disk in a rollout. A change of a policy does not wait.
const storeEvery = time.Second

// Files exist only while there is a policy.
type Files struct {
	// Stored has the cluster's policies and what they select.
	Stored string
	// UntilReboot has a runRecord.
	UntilReboot string
}

// runRecord is a stored format. It says that this agent has tables in the kernel, and what they were written for.
type runRecord struct {
	Scopes scopes `json:"scopes"`
	Pods   []pod  `json:"pods,omitempty"`
}

// scopes says which have policies.
type scopes struct {
	Cluster bool `json:"cluster,omitempty"`
	Local   bool `json:"local,omitempty"`
}

func (f Files) stored() statefile.File[policyfeed.Update] {
	return statefile.File[policyfeed.Update]{Path: f.Stored}
}

func (f Files) run() statefile.File[runRecord] { return statefile.File[runRecord]{Path: f.UntilReboot} }

func (e *Enforcer) restore() {
	last, ran, err := e.Files.run().Load()
	if err != nil {
		e.Log.Warn("cannot read the labels of the pods from before", "error", err)
	}
	e.tables.owned, e.tables.scopes, e.pods.inherited = ran || err != nil, last.Scopes, last.Pods
	e.hadLocal = last.Scopes.Local

	snapshot, found, err := e.Files.stored().Load()
	e.follower.hasFile = found || err != nil
	if !found && err == nil && last.Scopes.Cluster {
		err = errors.New(e.Files.Stored + " is lost")
	}
	// Without an API server, nothing would end the wait.
	if err != nil && e.Client != nil {
		e.unknown = err
	}
	e.states[policyrules.Cluster].Apply(snapshot)
}

// Halting is called before a shutdown stops the pods. They run again after the boot, when there may be no control plane
// to list them, so the node stores the addresses from before.
func (e *Enforcer) Halting() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.follower.beforeHalt = new(e.states[policyrules.Cluster].Snapshot())
}

func (e *Enforcer) snapshotToStore() policyfeed.Update {
	e.mu.Lock()
	defer e.mu.Unlock()
	snapshot := e.states[policyrules.Cluster].Snapshot()
	if before := e.follower.beforeHalt; before != nil && len(before.Policies) > 0 {
		snapshot.Groups, snapshot.Own = before.Groups, before.Own
	}
	return snapshot
}

// keepStored has one more round after the end of ctx.
func (e *Enforcer) keepStored(ctx context.Context) {
	f := &e.follower
	for failing := false; ; {
		select {
		case <-f.policiesChanged:
		case <-f.peersChanged:
			select {
			case <-f.policiesChanged:
			case <-time.After(storeEvery):
			case <-ctx.Done():
			}
		case <-ctx.Done():
			if len(f.policiesChanged)+len(f.peersChanged) == 0 {
				return
			}
			continue
		}
		snapshot := e.snapshotToStore()
		err := e.store(snapshot)
		if err != nil && !failing {
			e.Log.Warn("cannot store the NetworkPolicies, so a restart without the API server would go by older ones", "error", err)
		}
		failing = err != nil
		if failing && ctx.Err() == nil {
			f.peersChanged.Notify()
		}
		// A full disk must not keep pods from starting.
		f.advance(func(p *progress) { p.settled = snapshot.Revision })
	}
}

func (e *Enforcer) store(snapshot policyfeed.Update) error {
	f := &e.follower
	if len(snapshot.Policies) > 0 {
		f.hasFile = true
		return e.Files.stored().SaveDurably(snapshot)
	}
	if !f.hasFile {
		return nil
	}
	err := e.Files.stored().Remove()
	f.hasFile = err != nil
	return err
}
