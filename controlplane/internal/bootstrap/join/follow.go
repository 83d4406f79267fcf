package join

import (
	"context"
	"encoding/json"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"berth/internal/backoff"
)

// BindingObserver hears of the changes that any server makes to the name bindings.
type BindingObserver interface {
	BindingChanged(NameBinding)
	// Recheck is called whenever changes may have been missed.
	Recheck(context.Context) error
}

// Follow reports to the observer until ctx ends.
func (b NameBindings) Follow(ctx context.Context, watcher clientv3.Watcher, observer BindingObserver) {
	for ctx.Err() == nil {
		b.watch(ctx, watcher, observer)
		// The loop ends with ctx.
		_ = backoff.Wait(ctx, time.Second)
	}
}

// watch returns on any break.
func (b NameBindings) watch(ctx context.Context, watcher clientv3.Watcher, observer BindingObserver) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	for response := range watcher.Watch(ctx, b.records.Prefix, clientv3.WithPrefix(), clientv3.WithCreatedNotify()) {
		if response.Err() != nil || response.Created && observer.Recheck(ctx) != nil {
			return
		}
		for _, event := range response.Events {
			var binding NameBinding
			if json.Unmarshal(event.Kv.Value, &binding) == nil {
				observer.BindingChanged(binding)
			}
		}
	}
}
