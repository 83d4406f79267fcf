package clusternet

import "net/netip"

// Serves reports whether a node with these settings runs the cluster's network, under Berth's control plane or under Kubernetes.
func (s Settings) Serves(berth bool) bool {
	return (&Member{Options: Options{Settings: s}}).serves(facts{Berth: berth})
}

// NameServer is where such a node answers DNS. It is not valid if the node does not.
func (s Settings) NameServer(berth bool) netip.AddrPort {
	return (&Member{Options: Options{Settings: s}}).nameServer(facts{Berth: berth})
}
