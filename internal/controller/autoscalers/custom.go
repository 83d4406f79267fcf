package autoscalers

import (
	"context"
	"errors"
	"fmt"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	v2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/labels"

	"berth/internal/controller/cache"
)

// scaleTimeout bounds the read of one scale, for which all autoscalers wait.
const scaleTimeout = 2 * time.Second

// Scales is the scale subresource of custom resources, of which the state has only the metadata.
type Scales interface {
	GetScale(ctx context.Context, resource cache.Resource, key cache.Key) (*autoscalingv1.Scale, error)
	// SetReplicas is conditional on the object's UID.
	SetReplicas(ctx context.Context, resource cache.Resource, object cache.Object, replicas int32) error
}

// scaleReading is a custom target as the Poller has found it.
type scaleReading struct {
	scale *autoscalingv1.Scale
	err   error
	// outdated is set once a plan has changed the replicas.
	outdated bool
}

// readScale does nothing for an autoscaler of a built-in kind.
func (p *Poller) readScale(ctx context.Context, autoscaler *v2.HorizontalPodAutoscaler) {
	table, entry := p.controller.targetResource(autoscaler)
	if table == nil || entry.New != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, scaleTimeout)
	defer cancel()
	scale, err := p.config.Scales.GetScale(ctx, table.Resource(), targetKey(autoscaler))
	p.controller.setReading(autoscaler, &scaleReading{scale: scale, err: err})
}

func (c *controller) setReading(autoscaler *v2.HorizontalPodAutoscaler, reading *scaleReading) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readings[autoscaler.UID] = reading
}

func (c *controller) readingOf(autoscaler *v2.HorizontalPodAutoscaler) *scaleReading {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.readings[autoscaler.UID]
}

func (c *controller) customTarget(autoscaler *v2.HorizontalPodAutoscaler, object cache.Object) (target, error) {
	reading := c.readingOf(autoscaler)
	switch {
	case reading != nil && reading.err != nil:
		return target{}, reading.err
	case reading == nil || reading.scale.UID != object.GetUID():
		return target{}, errors.New("the target is new, and is read at the next measurement")
	case reading.scale.Status.Selector == "":
		return target{}, errors.New("the target's scale has no selector; set labelSelectorPath in its CustomResourceDefinition, to a field that its operator fills in")
	}
	selector, err := labels.Parse(reading.scale.Status.Selector)
	if err != nil {
		return target{}, fmt.Errorf("reading the selector of the target's scale: %w", err)
	}
	return target{Object: object, reading: reading, replicas: reading.scale.Spec.Replicas, selector: selector}, nil
}
