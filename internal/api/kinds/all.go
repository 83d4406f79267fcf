package kinds

// All returns every kind that the control plane serves.
func All() []Kind {
	return []Kind{
		podKind(), nodeKind(), namespaceKind(), configMapKind(), secretKind(), eventKind(), leaseKind(),
		serviceKind(), endpointsKind(), endpointSliceKind(),
		replicationControllerKind(), replicaSetKind(), deploymentKind(), daemonSetKind(), jobKind(),
	}
}
