package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// component is a part of the agent that works until it is stopped.
type component struct {
	name string
	// run works until ctx ends. If it fails, the agent stops.
	run func(ctx context.Context) error
	// ready, if set, is closed once the components after this one may start.
	ready <-chan struct{}
}

// infallible adapts a loop that reports its own problems and goes on.
func infallible(loop func(context.Context)) func(context.Context) error {
	return func(ctx context.Context) error {
		loop(ctx)
		return nil
	}
}

// runComponents starts the components in order, and waits for each that has a ready channel. When ctx ends or
// one fails, it stops those that have started in reverse order, so that none outlives what it uses.
func runComponents(ctx context.Context, components []component) error {
	ctx, stopAll := context.WithCancel(ctx)
	defer stopAll()
	var stops []func() error
	for _, c := range components {
		if ctx.Err() != nil {
			break
		}
		stops = append(stops, c.start(ctx, stopAll))
		if c.ready != nil {
			select {
			case <-c.ready:
			case <-ctx.Done():
			}
		}
	}
	<-ctx.Done()
	var errs []error
	for _, stop := range slices.Backward(stops) {
		errs = append(errs, stop())
	}
	return errors.Join(errs...)
}

// start returns a function that stops the component, and waits for it.
func (c component) start(ctx context.Context, failed func()) (stop func() error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	result := make(chan error, 1)
	go func() {
		err := c.run(ctx)
		if err != nil {
			err = fmt.Errorf("running the %s: %w", c.name, err)
			failed()
		}
		result <- err
	}()
	return func() error {
		cancel()
		return <-result
	}
}
