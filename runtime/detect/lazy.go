package detect

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"

	"berth/runtime"
)

// Lazy picks a back end at the first Watch that finds one, so the agent can start before any runtime has.
// No other call may be made until a Watch has succeeded.
type Lazy struct {
	runtime.Runtime
	Finder Finder
	// Approve, if set, can refuse the runtime that was found. The next Watch then looks again.
	Approve func(context.Context, Connection) error

	endpoint Endpoint
}

// Watch implements runtime.Runtime.
func (l *Lazy) Watch(ctx context.Context, changed func(types.UID)) (<-chan error, error) {
	if l.Runtime == nil {
		found, err := l.Finder.Find(ctx)
		if err != nil {
			return nil, err
		}
		if l.Approve != nil {
			if err := l.Approve(ctx, found); err != nil {
				return nil, errors.Join(err, found.Runtime.Close())
			}
		}
		l.Runtime = found.Runtime
		l.endpoint = found.Endpoint
	}
	ended, err := l.Runtime.Watch(ctx, changed)
	return ended, l.endpoint.describe(err)
}

// Pods implements runtime.Runtime.
func (l *Lazy) Pods(ctx context.Context) ([]runtime.PodLabels, error) {
	pods, err := l.Runtime.Pods(ctx)
	return pods, l.endpoint.describe(err)
}
