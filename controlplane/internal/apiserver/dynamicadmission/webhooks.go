package dynamicadmission

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/generic"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/rest"

	"berth/internal/api/stall"
)

// mutatingWebhooks returns nil if there are none.
func (p *Plugin) mutatingWebhooks(ctx context.Context) (admission.MutationInterface, error) {
	return p.mutating.get(ctx, p.config.Stored, func(configurations []runtime.Object, _ admission.MutationInterface) (admission.MutationInterface, error) {
		plugin, err := mutating.NewMutatingWebhook(nil)
		if err != nil {
			return nil, fmt.Errorf("setting up the mutating webhooks: %w", err)
		}
		return plugin, p.initialize(plugin.Webhook, configurations)
	}, &v1.MutatingWebhookConfiguration{})
}

// validatingWebhooks returns nil if there are none.
func (p *Plugin) validatingWebhooks(ctx context.Context) (admission.ValidationInterface, error) {
	return p.validating.get(ctx, p.config.Stored, func(configurations []runtime.Object, _ admission.ValidationInterface) (admission.ValidationInterface, error) {
		plugin, err := validating.NewValidatingAdmissionWebhook(nil)
		if err != nil {
			return nil, fmt.Errorf("setting up the validating webhooks: %w", err)
		}
		return plugin, p.initialize(plugin.Webhook, configurations)
	}, &v1.ValidatingWebhookConfiguration{})
}

func (p *Plugin) initialize(plugin *generic.Webhook, configurations []runtime.Object) error {
	namespaces := namespaceLister{stored: p.config.Stored}
	plugin.SetExternalKubeInformerFactory(informerFactory{namespaces: namespaces, configurations: configurations})
	plugin.SetExternalKubeClientSet(clientset{})
	plugin.SetUnconditionalAuthorizer(p.config.Authorizer)
	plugin.SetServiceResolver(p.config.Services.Resolver())
	plugin.SetAuthenticationInfoResolverWrapper(p.config.Services.Wrapper())
	plugin.SetAuthenticationInfoResolverWrapper(reportingStalls)
	if err := plugin.ValidateInitialization(); err != nil {
		return fmt.Errorf("setting up the webhooks: %w", err)
	}
	return nil
}

func reportingStalls(clients webhook.AuthenticationInfoResolver) webhook.AuthenticationInfoResolver {
	wrap := func(config *rest.Config, err error) (*rest.Config, error) {
		if err == nil {
			config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &stallReporter{next: next} })
		}
		return config, err
	}
	return &webhook.AuthenticationInfoResolverDelegator{
		ClientConfigForFunc: func(host string) (*rest.Config, error) { return wrap(clients.ClientConfigFor(host)) },
		ClientConfigForServiceFunc: func(name, namespace string, port int) (*rest.Config, error) {
			return wrap(clients.ClientConfigForService(name, namespace, port))
		},
	}
}

// stallReporter makes the calls of one webhook. While that is slow, each is reported at once,
// or a queue of writes would hold the others up by the threshold for each.
type stallReporter struct {
	next http.RoundTripper
	slow atomic.Bool
}

func (s *stallReporter) RoundTrip(request *http.Request) (*http.Response, error) {
	if s.slow.Load() {
		stall.Report(request.Context())
	}
	ctx, _ := stall.Notify(request.Context(), func() { s.slow.Store(true) })
	done := stall.ReportUnlessDone(ctx)
	response, err := s.next.RoundTrip(request)
	if done() {
		s.slow.Store(false)
	}
	return response, err //nolint:wrapcheck // It only passes the call on.
}
