package customresources

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	client "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/controller/apiapproval"
	"k8s.io/apiextensions-apiserver/pkg/controller/establish"
	"k8s.io/apiextensions-apiserver/pkg/controller/finalizer"
	"k8s.io/apiextensions-apiserver/pkg/controller/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiadmission "k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"berth/controlplane/internal/apiserver/admission"
	"berth/controlplane/internal/apiserver/registry"
)

// finalizers is how many definitions are emptied at once. One whose objects have finalizers holds its place for up to a minute.
const finalizers = 16

// library holds the parts of k8s.io/apiextensions-apiserver.
type library struct {
	informer    *informer
	storage     *registry.CustomStorage
	handler     http.Handler
	controllers []func(context.Context)
}

func newLibrary(config Config) (*library, error) {
	l := &library{informer: newInformer(), storage: config.Registry.CustomStorage(config.Admission.Quota)}
	writer := statusWriter{stores: config.Registry, direct: config.Registry.Direct(config.Admission)}
	establishing := establish.NewEstablishingController(l.informer, writer)
	// With more, the library would wait for the other servers to hear of a definition. Here each catches up by itself.
	const servers = 1
	// It is not nil, so that an apply goes by the definition's schema. That brings along the schemas which it refers to.
	builtInSchemas := map[string]*spec.Schema{}
	// The two handlers that are nil would answer discovery, which never comes this way.
	handler, err := extensions.NewCustomResourceDefinitionHandler(nil, nil, longEstablished{l.informer}, config.NotServed, l.storage,
		chain{config.Admission, l.storage, &errorLimit{informer: l.informer}}, establishing, config.Services.Resolver(), config.Services.Wrapper(), servers,
		config.Authorizer, config.RequestTimeout, config.MinRequestTimeout, builtInSchemas, config.MaxBodyBytes)
	if err != nil {
		return nil, fmt.Errorf("making the handler of custom resources: %w", err)
	}
	// The handler queues only a change, and the server may have stopped after the last one.
	l.informer.handlers = append(l.informer.handlers, cache.ResourceEventHandlerFuncs{AddFunc: func(added any) { establishing.QueueCRD(added.(*definition).Name, 0) }})
	naming := status.NewNamingConditionController(klog.Background(), l.informer, writer)
	approval := apiapproval.NewKubernetesAPIApprovalPolicyConformantConditionController(l.informer, writer)
	finalizing := finalizer.NewCRDFinalizer(l.informer, writer, handler)
	l.handler = handler
	l.controllers = []func(context.Context){
		naming.RunWithContext,
		establishing.RunWithContext,
		func(ctx context.Context) { approval.RunWithContext(1, ctx) },
		func(ctx context.Context) { finalizing.RunWithContext(finalizers, ctx) },
	}
	return l, nil
}

func (l *library) run(ctx context.Context) {
	var running sync.WaitGroup
	for _, run := range l.controllers {
		running.Go(func() { run(ctx) })
	}
	running.Wait()
}

// statusWriter is the controllers' client. They call nothing else.
type statusWriter struct {
	client.CustomResourceDefinitionInterface
	stores *registry.Registry
	direct registry.Direct
}

func (w statusWriter) CustomResourceDefinitions() client.CustomResourceDefinitionInterface { return w }

func (w statusWriter) UpdateStatus(ctx context.Context, d *definition, _ metav1.UpdateOptions) (*definition, error) {
	d = d.DeepCopy()
	if err := w.sayWhatIsLeft(ctx, d); err != nil {
		return nil, err
	}
	stored, err := w.direct.UpdateStatus(ctx, apiextensionsv1.Resource("customresourcedefinitions"), d)
	if err != nil {
		return nil, err
	}
	return stored.(*definition), nil
}

// sayWhatIsLeft replaces the library's messages of a deletion that waits, which do not say for what.
func (w statusWriter) sayWhatIsLeft(ctx context.Context, d *definition) error {
	condition := apihelpers.FindCRDCondition(d, apiextensionsv1.Terminating)
	if condition == nil || condition.Reason != "InstanceDeletionInProgress" && condition.Reason != "InstanceDeletionCheck" {
		return nil
	}
	count, first, err := w.stores.CustomLeft(ctx, schema.ParseGroupResource(d.Name))
	if count > 0 {
		condition.Message = fmt.Sprintf("waiting for %d %s to go, such as %s", count, d.Spec.Names.Plural, first)
	}
	return err
}

// chain is the server's, with what a built-in resource's store does besides.
type chain struct {
	admission.Chain
	storage *registry.CustomStorage
	errors  *errorLimit
}

func (c chain) Admit(ctx context.Context, write apiadmission.Attributes, objects apiadmission.ObjectInterfaces) error {
	if err := c.Chain.Admit(ctx, write, objects); err != nil {
		return err
	}
	return c.errors.check(ctx, write)
}

// Validate adds the store's own checks to a create that will not reach it.
func (c chain) Validate(ctx context.Context, write apiadmission.Attributes, objects apiadmission.ObjectInterfaces) error {
	if err := c.Chain.Validate(ctx, write, objects); err != nil || !write.IsDryRun() || write.GetOperation() != apiadmission.Create {
		return err
	}
	return c.storage.CheckDryRun(ctx, write.GetResource().GroupResource(), write.GetObject())
}
