package app

import "context"

// followAddress passes a new address on to the Node and the pods.
func (a *agent) followAddress(ctx context.Context) {
	a.address.Follow(ctx, func(from, to string) {
		a.log.Info("the node has a new address", "from", from, "to", to)
		if a.client != nil {
			a.client.Reconnect()
		}
		a.status.NodeChanged()
		a.localPlane.NodeChanged()
		a.localNet.MachineChanged()
		a.manager.Reconsider()
	})
}

// followResolver passes each change of the node's resolver file on to the pods and the helper.
func (a *agent) followResolver(ctx context.Context) {
	a.resolver.Watch(ctx, a.Resync, a.log, func() {
		a.manager.Reconsider()
		a.localNet.MachineChanged()
		if a.clusterNet != nil {
			a.clusterNet.ResolverChanged()
		}
	})
}
