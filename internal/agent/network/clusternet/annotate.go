package clusternet

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/routes"
	"berth/internal/api/heldports"
)

// annotate tells the cluster what only this node knows. It costs no call while the Node has that already.
func (s *session) annotate(ctx context.Context) error {
	self, registered := s.cache.Peer(s.Node)
	if p, _ := s.now(); !p.liveNodes || !registered {
		return nil
	}
	sources := clustercache.JoinAddresses(routes.OtherSources(self, s.cache.Peers()))
	held := self.HeldPorts
	if found := s.heldPorts.Load(); found != nil {
		held = *found
	}
	offered := self.Paths
	if found := s.ownPaths.Load(); found != nil {
		offered = *found
	}
	publicKey, endpoints := s.ownWireGuard(self)
	if sources == self.Sources && held == self.HeldPorts && offered == self.Paths && publicKey == self.WireGuardKey && endpoints == self.WireGuardEndpoints {
		return nil
	}
	node, err := s.Client.Nodes().Get(ctx, s.Node)
	if err != nil {
		return err
	}
	wanted := map[string]string{
		clustercache.SourcesAnnotation:            sources,
		heldports.Annotation:                      held,
		clustercache.PathsAnnotation:              string(offered),
		clustercache.WireGuardKeyAnnotation:       publicKey,
		clustercache.WireGuardEndpointsAnnotation: endpoints,
	}
	for key, value := range wanted {
		if value == "" {
			delete(node.Annotations, key)
		} else {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value)
		}
	}
	_, err = s.Client.Nodes().Update(ctx, node)
	return err
}
