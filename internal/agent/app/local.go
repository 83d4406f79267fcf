package app

import (
	"berth/internal/agent/network/localnet"
	"berth/internal/helper/names"
)

func (a *agent) newLocalNet() *localnet.Network {
	return localnet.New(localnet.Options{
		Settings:     a.LocalNetwork,
		Pod:          a.network,
		Node:         a.NodeName,
		NodeIP:       a.address.String,
		Domain:       a.ClusterNetwork.Domain,
		DrainTimeout: a.ClusterNetwork.DrainTimeout,
		Resync:       a.Resync,
		ResolvConf:   a.ResolvConf,
		Helper:       a.helper.Names(names.Local),
		Health:       func(problem error) bool { return a.status.SetHealth("local services", problem) },
		Changed: func() {
			a.resolver.Touch()
			a.manager.Reconsider()
		},
		Log:   a.log,
		Loops: a.loops,
	})
}
