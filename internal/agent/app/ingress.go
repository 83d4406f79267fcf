package app

import (
	"errors"

	"berth/internal/agent/network/ingress"
	"berth/internal/api/networking"
	"berth/internal/helper/names"
)

// ingressParts serve the Ingresses and the Services' health checks. They do nothing until there is one.
type ingressParts struct {
	ports *ingress.Ports
	local *ingress.Routes
	// cluster is nil on a node without an API server.
	cluster *ingress.Cluster
}

// addIngressParts comes after the pod network and the client, and before the networks that feed them.
func (a *agent) addIngressParts() {
	ports := ingress.NewPorts(ingress.PortsOptions{
		Helper:         a.helper,
		InCluster:      a.client != nil,
		TrustedProxies: a.TrustedProxies,
		IsHostPort:     a.network.IsHostPort,
		Changed: func() {
			a.localPlane.NodeChanged()
			if a.ingress.cluster != nil {
				a.ingress.cluster.NodeStateChanged()
			}
		},
		Log: a.log,
	})
	routesOf := func(view names.View) *ingress.Routes {
		return ingress.NewRoutes(ingress.RoutesOptions{View: view, Ports: ports, Standalone: a.PodCIDR, Log: a.log})
	}
	a.ingress = ingressParts{ports: ports, local: routesOf(names.Local)}
	if a.client != nil {
		a.ingress.cluster = ingress.NewCluster(ingress.ClusterOptions{
			Client:       a.client,
			Node:         a.NodeName,
			Routes:       routesOf(names.Cluster),
			StatePath:    clusterIngressesPath(a.Root),
			OfflineCache: a.OfflineCache,
			Log:          a.log,
		})
	}
}

func (p ingressParts) nodeState() networking.NodeState {
	state, _ := p.ports.State()
	return state
}

func (p ingressParts) clusterReports() []ingress.Report {
	if p.cluster == nil {
		return nil
	}
	return p.cluster.Routes.Reports()
}

// dismantleIngress needs the helper's folder.
func (a *agent) dismantleIngress() error {
	return errors.Join(a.ingress.ports.Dismantle(), ingress.Forget(clusterIngressesPath(a.Root)))
}
