package serviceproxy

import "berth/internal/agent/network/firewall"

// Scope says whose Services a table has.
type Scope int

const (
	// Cluster is for those of the API server.
	Cluster Scope = iota
	// Local is for those of the node's own manifests. They were there first, so they win a port that both ask for.
	Local
)

func (s Scope) table() firewall.Table {
	if s == Local {
		return firewall.Table{Family: firewall.IPv4, Name: "berth-local"}
	}
	return firewall.Table{Family: firewall.IPv4, Name: "berth"}
}

// Present reports whether the kernel has the table, and it has not been flushed.
func (s Scope) Present() bool {
	rules, err := s.table().Comments(probeChain)
	return err == nil && len(rules) > 0
}

// Remove deletes the table. A kernel without it, or without nftables, is a success.
func (s Scope) Remove() error { return s.table().Remove() }

// labelling marks a connection that is sent to an endpoint.
func (s Scope) labelling(rule firewall.Rule) firewall.Rule {
	rule = rule.Then(firewall.SetLabel(firewall.LabelService))
	if s == Local {
		return rule.Then(firewall.SetLabel(firewall.LabelLocal))
	}
	return rule
}

// hasSent reports whether a flow's labels are those of labelling.
func (s Scope) hasSent(labels []byte) bool {
	return firewall.LabelService.In(labels) && firewall.LabelLocal.In(labels) == (s == Local)
}
