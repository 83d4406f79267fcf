package fairness

import (
	"context"
	"fmt"
	"time"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/util/apihelpers"
	applied "k8s.io/client-go/applyconfigurations/flowcontrol/v1"
	clients "k8s.io/client-go/kubernetes/typed/flowcontrol/v1"
	"k8s.io/client-go/util/retry"

	"berth/controlplane/internal/apiserver/registry"
)

const writeTimeout = 10 * time.Second

// statusClient is as much of a client as the library needs to report a FlowSchema's condition Dangling.
type statusClient struct {
	clients.FlowcontrolV1Interface
	direct registry.Direct
}

func (c statusClient) FlowSchemas() clients.FlowSchemaInterface {
	return statusWriter{direct: c.direct}
}

type statusWriter struct {
	clients.FlowSchemaInterface
	direct registry.Direct
}

// ApplyStatus sets the conditions with an update. The library fills in each of their fields, and does not read the result.
func (w statusWriter) ApplyStatus(ctx context.Context, change *applied.FlowSchemaApplyConfiguration, _ metav1.ApplyOptions) (*flowcontrolv1.FlowSchema, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var schema *flowcontrolv1.FlowSchema
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored, err := w.direct.Get(ctx, resource(schemasResource), types.NamespacedName{Name: *change.Name})
		if err != nil {
			return err
		}
		schema = stored.(*flowcontrolv1.FlowSchema)
		for _, condition := range change.Status.Conditions {
			apihelpers.SetFlowSchemaCondition(schema, flowcontrolv1.FlowSchemaCondition{
				Type: *condition.Type, Status: *condition.Status, Reason: *condition.Reason, Message: *condition.Message, LastTransitionTime: *condition.LastTransitionTime,
			})
		}
		_, err = w.direct.UpdateStatus(ctx, resource(schemasResource), schema)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("writing the status: %w", err)
	}
	return schema, nil
}
