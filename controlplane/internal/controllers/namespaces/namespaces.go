// Package namespaces empties each namespace that is being deleted, and then lets it go.
package namespaces

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"berth/internal/api/catalog"
)

// Run works until the context ends. Every step can be repeated, so several servers may run it at once.
func Run(ctx context.Context, config *rest.Config, resources *catalog.Catalog, syncCatalog func(context.Context) error, aggregated AggregatedContent, log *slog.Logger) error {
	core, err := corev1.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("making the namespace controller's client: %w", err)
	}
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return metadataDeletes{next} })
	content, err := metadata.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("making the namespace controller's metadata client: %w", err)
	}
	s := sweeper{namespaces: core.Namespaces(), content: content, catalog: resources, syncCatalog: syncCatalog, aggregated: aggregated}
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](50*time.Millisecond, 30*time.Second))
	defer context.AfterFunc(ctx, queue.ShutDown)()
	enqueue := func(namespace any) { queue.Add(namespace.(*v1.Namespace).Name) }
	terminating := fields.OneTermEqualSelector("status.phase", string(v1.NamespaceTerminating))
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(core.RESTClient(), "namespaces", "", terminating),
		ObjectType:    &v1.Namespace{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, namespace any) { enqueue(namespace) }},
	})
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { informer.RunWithContext(ctx) })
	for {
		name, stopped := queue.Get()
		if stopped {
			return nil
		}
		// Each has a goroutine, as one can wait for a node that is away.
		workers.Go(func() {
			defer queue.Done(name)
			if err := s.sweep(ctx, name); err == nil {
				queue.Forget(name)
			} else if ctx.Err() == nil {
				log.Warn("cannot empty a namespace yet", "namespace", name, "error", err)
				queue.AddRateLimited(name)
			}
		})
	}
}

// metadataDeletes asks for only the metadata in the answer to a delete, as the library's client does for its other calls.
// It would otherwise ask for the whole object in protobuf, which not every resource has.
type metadataDeletes struct{ next http.RoundTripper }

func (m metadataDeletes) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodDelete {
		request = request.Clone(request.Context())
		request.Header.Set("Accept", runtime.ContentTypeProtobuf+";as=PartialObjectMetadata;g=meta.k8s.io;v=v1,"+runtime.ContentTypeJSON)
	}
	return m.next.RoundTrip(request) //nolint:wrapcheck // It only passes the request on.
}
