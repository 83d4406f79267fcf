package registry

import (
	"context"

	certificatesv1 "k8s.io/api/certificates/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/controlplane/internal/apiserver/authn"
	"berth/controlplane/internal/apiserver/noderules"
	"berth/internal/api/certificates"
	"berth/internal/api/core"
)

// extensions are for the few resources that need more of the server than an entry of the catalogue can say:
// a subresource of their own, or a look at other objects.
func (r *Registry) extensions() map[schema.GroupResource]func(*store) {
	return map[schema.GroupResource]func(*store){
		v1.Resource("pods"):       r.extendPods,
		v1.Resource("namespaces"): extendNamespaces,
		definitionsResource():     extendDefinitions,
		v1.Resource("services"):   r.extendServices,
		v1.Resource("nodes"):      func(nodes *store) { nodes.allocate = r.allocateNode },
		certificatesv1.Resource("certificatesigningrequests"): func(requests *store) {
			requests.subresources["approval"] = newPartialWriter(requests, certificates.Approval(), "spec")
		},
	}
}

func (r *Registry) extendPods(pods *store) {
	pods.DeleteStrategy = podDeletion{ObjectTyper: pods.strategy, registry: r}
	pods.mayRead = mayReadPod
	pods.subresources["binding"] = binding{pods}
	pods.subresources["eviction"] = eviction{r, pods}
	pods.subresources["ephemeralcontainers"] = newPartialWriter(pods, core.PodEphemeralContainers(), "status")
	pods.subresources["resize"] = newPartialWriter(pods, core.PodResize(), "status")
}

// mayReadPod refuses a node a pod that is not its own. The authorizer may have seen an earlier pod of that name.
func mayReadPod(ctx context.Context, object runtime.Object) error {
	node, isNode := authn.NodeFrom(ctx)
	if !isNode {
		return nil
	}
	pod := object.(*v1.Pod)
	if err := noderules.CheckOwnPod(node, pod); err != nil {
		return apierrors.NewForbidden(v1.Resource("pods"), pod.Name, err)
	}
	return nil
}

func extendNamespaces(s *store) {
	s.ShouldDeleteDuringUpdate = isFinalized
	s.served = namespaces{namespaceVerbs: s, store: s}
	s.subresources["finalize"] = newFinalize(s)
}
