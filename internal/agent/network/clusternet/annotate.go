package clusternet

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/routes"
	"berth/internal/api/heldports"
)

// annotate tells the cluster what only this node knows. It costs no call while the Node has that already.
func (t *term) annotate(ctx context.Context) error {
	self, registered := t.directory.Peer(t.Node)
	if p, _ := t.now(); !p.liveNodes || !registered {
		return nil
	}
	sources, held := clustercache.JoinAddresses(routes.OtherSources(self, t.directory.Peers())), self.HeldPorts
	if found := t.heldPorts.Load(); found != nil {
		held = *found
	}
	if sources == self.Sources && held == self.HeldPorts {
		return nil
	}
	node, err := t.Client.Nodes().Get(ctx, t.Node)
	if err != nil {
		return err
	}
	for key, value := range map[string]string{clustercache.SourcesAnnotation: sources, heldports.Annotation: held} {
		if value == "" {
			delete(node.Annotations, key)
		} else {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value)
		}
	}
	_, err = t.Client.Nodes().Update(ctx, node)
	return err
}
