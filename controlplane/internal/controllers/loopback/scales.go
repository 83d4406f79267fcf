package loopback

import (
	"context"
	"fmt"
	"net/http"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/controller/cache"
)

// GetScale implements autoscalers.Scales.
func (c *Client) GetScale(ctx context.Context, resource cache.Resource, key cache.Key) (*autoscalingv1.Scale, error) {
	scale := &autoscalingv1.Scale{}
	if err := c.write(http.MethodGet, resource, key).SubResource("scale").Do(ctx).Into(scale); err != nil {
		return nil, fmt.Errorf("reading the scale of %s %s, which its CustomResourceDefinition must have among its subresources: %w", resource.Kind, key.Name, err)
	}
	return scale, nil
}

// SetReplicas implements autoscalers.Scales.
func (c *Client) SetReplicas(ctx context.Context, resource cache.Resource, object cache.Object, replicas int32) error {
	patch := fmt.Appendf(nil, `{"metadata": {"uid": %q}, "spec": {"replicas": %d}}`, object.GetUID(), replicas)
	request := c.write(http.MethodPatch, resource, cache.KeyOf(object)).SubResource("scale").SetHeader("Content-Type", string(types.MergePatchType))
	return send(ctx, request.Body(patch)).Error() //nolint:wrapcheck // Events quote the API's answer.
}
