package admission

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/warning"
	podsecurity "k8s.io/pod-security-admission/admission"
	podsecurityconfig "k8s.io/pod-security-admission/admission/api"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/metrics"
	"k8s.io/pod-security-admission/policy"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/controlplane/internal/storage/etcd"
)

// podSecurity holds pods to the Pod Security Standard that their namespace's labels name.
type podSecurity struct{ library *podsecurity.Admission }

func newPodSecurity(stored lookup.Reader, defaultLevel string) (podSecurity, error) {
	checks, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		return podSecurity{}, fmt.Errorf("preparing the checks of Pod Security: %w", err)
	}
	const none = string(api.LevelPrivileged)
	library := &podsecurity.Admission{
		Configuration: &podsecurityconfig.PodSecurityConfiguration{Defaults: podsecurityconfig.PodSecurityDefaults{
			Enforce: defaultLevel, EnforceVersion: api.VersionLatest,
			Warn: defaultLevel, WarnVersion: api.VersionLatest,
			Audit: none, AuditVersion: api.VersionLatest,
		}},
		Evaluator:       checks,
		Metrics:         noMetrics{},
		NamespaceGetter: podSecurityReader{stored},
		PodLister:       podSecurityReader{stored},
	}
	if err := library.CompleteConfiguration(); err != nil {
		return podSecurity{}, fmt.Errorf("preparing Pod Security: %w", err)
	}
	return podSecurity{library}, nil
}

func (podSecurity) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Update
}

func (p podSecurity) Validate(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	resource := write.GetResource().GroupResource()
	if resource != v1.Resource("namespaces") && !p.library.PodSpecExtractor.HasPodSpec(resource) {
		return nil
	}
	result := p.library.Validate(ctx, &api.AttributesRecord{
		Name: write.GetName(), Namespace: write.GetNamespace(), Kind: write.GetKind(), Resource: write.GetResource(), Subresource: write.GetSubresource(),
		Operation: admissionv1.Operation(write.GetOperation()), Object: write.GetObject(), OldObject: write.GetOldObject(), Username: write.GetUserInfo().GetName(),
	})
	for _, text := range result.Warnings {
		warning.AddWarning(ctx, "", text)
	}
	for key, value := range result.AuditAnnotations {
		audit.AddAuditAnnotation(ctx, "pod-security.kubernetes.io/"+key, value)
	}
	if result.Allowed {
		return nil
	}
	return &apierrors.StatusError{ErrStatus: *result.Result}
}

type podSecurityReader struct{ stored lookup.Reader }

// GetNamespace reads it as the store has just done, whose guard fails a create if the cache was out of date.
func (r podSecurityReader) GetNamespace(ctx context.Context, name string) (*v1.Namespace, error) {
	if guard := etcd.GuardOf(ctx); guard != nil && guard.Repeated {
		return lookup.Get[*v1.Namespace](ctx, r.stored, "", name, true)
	}
	return lookup.Find[*v1.Namespace](ctx, r.stored, "", name)
}

func (r podSecurityReader) ListPods(ctx context.Context, namespace string) ([]*v1.Pod, error) {
	return lookup.List[*v1.Pod](ctx, r.stored, namespace, false)
}

type noMetrics struct{}

func (noMetrics) RecordEvaluation(metrics.Decision, api.LevelVersion, metrics.Mode, api.Attributes) {}
func (noMetrics) RecordExemption(api.Attributes)                                                    {}
func (noMetrics) RecordError(bool, api.Attributes)                                                  {}
