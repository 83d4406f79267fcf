package fairness

import (
	"context"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
)

const (
	// repairsApart slows down two servers of different releases, which undo each other's repairs.
	repairsApart = time.Second
	repairsBurst = 5
	retryAfter   = time.Minute
)

// keepBuiltIns puts back the built-in objects after each change. It runs beside the server, whose start it would otherwise slow.
func (c *Controller) keepBuiltIns(ctx context.Context, changed <-chan struct{}) {
	turns := rate.NewLimiter(rate.Every(repairsApart), repairsBurst)
	var retry <-chan time.Time
	for turns.Wait(ctx) == nil {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-retry:
		}
		retry = nil
		// With the levels first, no schema is reported as dangling.
		err := c.repairAll(ctx, builtInLevels())
		if err == nil {
			err = c.repairAll(ctx, builtInSchemas())
		}
		if err != nil && ctx.Err() == nil {
			c.log.Warn("cannot restore the built-in objects of priority and fairness, and will try again", "error", err)
			retry = time.After(retryAfter)
		}
	}
}

// repairAll writes at once, so that etcd flushes the writes together.
func (c *Controller) repairAll(ctx context.Context, builtIns []catalog.Object) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var writes errgroup.Group
	for _, builtIn := range builtIns {
		writes.Go(func() error {
			return c.stores.CreateOrRepair(ctx, builtIn, func(stored catalog.Object) catalog.Object { return repaired(stored, builtIn) })
		})
	}
	return writes.Wait()
}

// repaired returns a copy of the stored object with the built-in spec, or nil if it is to stay as it is.
func repaired(stored, builtIn catalog.Object) catalog.Object {
	if !isAutoUpdated(stored) {
		return nil
	}
	next := stored.DeepCopyObject().(catalog.Object)
	switch next := next.(type) {
	case *flowcontrolv1.FlowSchema:
		next.Spec = builtIn.(*flowcontrolv1.FlowSchema).Spec
	case *flowcontrolv1.PriorityLevelConfiguration:
		// The exempt level's shares are the administrator's to choose.
		if next.Spec.Exempt == nil {
			next.Spec = builtIn.(*flowcontrolv1.PriorityLevelConfiguration).Spec
		}
	}
	if apifield.Equal(next, stored) {
		return nil
	}
	return next
}

// isAutoUpdated goes by the annotation, and without one by whether the spec was ever edited.
func isAutoUpdated(object catalog.Object) bool {
	if wanted, err := strconv.ParseBool(object.GetAnnotations()[flowcontrolv1.AutoUpdateAnnotationKey]); err == nil {
		return wanted
	}
	return object.GetGeneration() == 1
}
