package doctor

// checkPolicies says who enforces NetworkPolicies. It cannot know whether there are any, so a network that leaves them to a plugin is fine.
func (e examination) checkPolicies() []Finding {
	server := e.server()
	joined := server.Version != ""
	switch serves := e.ClusterNetwork.Serves(server.IsBerth()); {
	case !e.Network.BuiltIn():
		return fine("not enforced by Berth, but left to the CNI plugin")
	case joined && !server.IsBerth() && !serves:
		return fine("Berth enforces those of the manifests, and leaves the cluster's to its CNI plugin")
	case joined && !server.IsBerth():
		return warning("nothing enforces those of Kubernetes on this node", "if the cluster has any, use a CNI plugin that does, and --cluster-network=off")
	case joined && !serves:
		return warning("nothing enforces the cluster's on this node", "if the cluster has any, remove --cluster-network=off")
	}
	return fine("enforced, but not on pods with hostNetwork")
}
