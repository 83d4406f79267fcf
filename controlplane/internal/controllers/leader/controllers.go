package leader

import (
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/controlplane/internal/apiserver/accounts"
	"berth/controlplane/internal/bootstrap/pki"
	"berth/controlplane/internal/controllers/aggregation"
	"berth/controlplane/internal/controllers/apiservice"
	"berth/controlplane/internal/controllers/nodelifecycle"
	"berth/controlplane/internal/controllers/quotas"
	"berth/controlplane/internal/controllers/serviceaccounts"
	"berth/controlplane/internal/controllers/signer"
	"berth/controlplane/internal/controllers/typechecking"
	"berth/controlplane/internal/controllers/unenforced"
	"berth/controlplane/internal/scheduler"
	"berth/internal/api/catalog"
	"berth/internal/controller/autoscalers"
	"berth/internal/controller/cache"
	"berth/internal/controller/disruption"
	"berth/internal/controller/loadbalancer"
	"berth/internal/controller/manager"
	"berth/internal/controller/podgc"
	"berth/internal/controller/reconcile"
)

// Settings are those that the flags give to the controllers.
type Settings struct {
	Nodes nodelifecycle.Policy
	// FinishedPods is how many of them are kept, or 0 for all.
	FinishedPods int
	APIService   apiservice.Config
	Authority    *pki.Authority
	Tokens       *accounts.Issuer
	Autoscaler   autoscalers.Config
	CheckTypes   typechecking.Check
}

// addAccessControllers adds those of accounts, roles, certificates and quotas. It comes first, as it adds tables to the state.
func addAccessControllers(m *manager.Manager, snapshot *catalog.Snapshot, settings Settings) {
	serviceAccounts := cache.AddTable[*v1.ServiceAccount](m.State, snapshot)
	clusterRoles := cache.AddTable[*rbacv1.ClusterRole](m.State, snapshot)
	signingRequests := cache.AddTable[*certificatesv1.CertificateSigningRequest](m.State, snapshot)
	resourceQuotas := cache.AddTable[*v1.ResourceQuota](m.State, snapshot)
	policies := cache.AddTable[*admissionv1.ValidatingAdmissionPolicy](m.State, snapshot)
	dynamicAdmission := []cache.Kind{
		policies,
		cache.AddTable[*admissionv1.ValidatingAdmissionPolicyBinding](m.State, snapshot),
		cache.AddTable[*admissionv1.MutatingWebhookConfiguration](m.State, snapshot),
		cache.AddTable[*admissionv1.ValidatingWebhookConfiguration](m.State, snapshot),
	}
	caPEM := pki.PEM(settings.Authority.Certificate.Raw)
	const tokens = "serviceaccount-token-controller"
	m.Add("serviceaccount-controller", serviceaccounts.ForDefaults(m.State, serviceAccounts, caPEM))
	m.Add(tokens, serviceaccounts.ForSecrets(m.State, serviceAccounts, settings.Tokens, caPEM, m.Log(tokens)))
	m.Add("kubernetes-service-controller", apiservice.New(m.State, settings.APIService))
	m.Add("clusterrole-aggregation-controller", aggregation.New(clusterRoles))
	m.Add("certificatesigningrequest-signing-controller", signer.New(signingRequests, settings.Authority))
	m.Add("resourcequota-controller", quotas.New(m.State, resourceQuotas))
	const typeChecks = "validatingadmissionpolicy-status-controller"
	m.AddOnFirstUse(policies, reconcile.NewLoop(typechecking.New(policies, settings.CheckTypes), m.Syncer(typeChecks), m.Log(typeChecks)))

	// These decide what admission refuses.
	limitRanges := m.State.KindNamed(schema.GroupKind{Kind: "LimitRange"})
	for _, kind := range []cache.Kind{serviceAccounts, resourceQuotas, limitRanges} {
		kind.Observe(func(old, now cache.Object) { m.RetryRefusedIn(cache.Either(old, now).GetNamespace()) })
	}
	for _, kind := range dynamicAdmission {
		kind.Observe(func(_, _ cache.Object) { m.RetryRefused() })
	}
	m.State.Namespaces.Observe(func(old, now cache.Object) { m.RetryRefusedIn(cache.Either(old, now).GetName()) })
}

// addClusterControllers adds the scheduler, and the controllers that only a cluster needs.
func addClusterControllers(m *manager.Manager, settings Settings) {
	health, eviction := nodelifecycle.New(m.State, settings.Nodes, time.Now)
	m.Add("node-controller", health)
	m.Add("taint-eviction-controller", eviction)
	m.Add("pod-garbage-collector", podgc.ForFinished(m.State, settings.FinishedPods))
	m.Add("pod-garbage-collector", podgc.ForMissingNodes(m.State, settings.Nodes.GracePeriod))
	m.Add("pod-garbage-collector", podgc.ForUnscheduled(m.State))
	m.Add("pod-garbage-collector", podgc.ForInterrupted(m.State))
	m.Add("network-policy-controller", unenforced.New(m.State))
	m.Add("disruption-controller", disruption.New(m.State))
	m.Add("service-controller", loadbalancer.New(m.State, settings.APIService.Port))
	m.AddRunnable(scheduler.New(m.Syncer(v1.DefaultSchedulerName), m.Log(v1.DefaultSchedulerName)))
}
