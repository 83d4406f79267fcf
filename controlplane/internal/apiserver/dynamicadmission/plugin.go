// Package dynamicadmission applies the admission webhooks and ValidatingAdmissionPolicies that users configure.
//
// The library's plugins expect informers. Here each write reads the configuration from the registry's caches instead,
// so a change holds for the next request, and a cluster that has no configuration builds and runs nothing.
package dynamicadmission

import (
	"context"

	v1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/rest"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/controlplane/internal/apiserver/services"
	"berth/internal/api/catalog"
)

// Config is what the plugin needs.
type Config struct {
	Catalog    *catalog.Catalog
	Stored     lookup.Reader
	Authorizer authorizer.UnconditionalAuthorizer
	Services   services.Dialer
	// Loopback reads the parameters of policies, which may be of any kind that the server answers for.
	Loopback *rest.Config
}

// Plugin runs the mutating webhooks in Admit. In Validate it runs the policies, and then the validating webhooks.
type Plugin struct {
	config     Config
	kinds      *Kinds
	mutating   derived[admission.MutationInterface]
	validating derived[admission.ValidationInterface]
	policies   derived[[]boundPolicy]
}

// New makes no call.
func New(config Config) *Plugin {
	return &Plugin{config: config, kinds: NewKinds(config.Catalog, config.Loopback)}
}

// Handles implements admission.Interface.
func (*Plugin) Handles(admission.Operation) bool { return true }

// Admit implements admission.MutationInterface.
func (p *Plugin) Admit(ctx context.Context, write admission.Attributes, objects admission.ObjectInterfaces) error {
	if isExempt(write) {
		return nil
	}
	webhooks, err := p.mutatingWebhooks(ctx)
	if err != nil || webhooks == nil {
		return err
	}
	blaming := &blamingWrite{Attributes: write}
	return blaming.blame(webhooks.Admit(ctx, blaming, p.completed(objects)))
}

// Validate implements admission.ValidationInterface.
func (p *Plugin) Validate(ctx context.Context, write admission.Attributes, objects admission.ObjectInterfaces) error {
	if isExempt(write) {
		return p.checkConfiguration(ctx, write)
	}
	if err := p.applyPolicies(ctx, write, objects); err != nil {
		return err
	}
	webhooks, err := p.validatingWebhooks(ctx)
	if err != nil || webhooks == nil {
		return err
	}
	return webhooks.Validate(ctx, write, p.completed(objects)) //nolint:wrapcheck // It is the API's answer.
}

// isExempt picks what must work for a broken webhook or policy to be mended: their own configuration,
// the reviews by which servers check their callers, and the election of the leader.
func isExempt(write admission.Attributes) bool {
	switch write.GetResource().Group {
	case v1.GroupName, authenticationv1.GroupName, authorizationv1.GroupName:
		return true
	case coordinationv1.GroupName:
		return write.GetUserInfo().GetName() == user.APIServerUser && write.GetNamespace() == metav1.NamespaceSystem && write.GetOperation() != admission.Delete
	}
	return false
}
