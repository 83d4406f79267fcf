package controlplane

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"berth/controlplane/internal/apiserver"
	"berth/controlplane/internal/apiserver/dynamicadmission"
	"berth/controlplane/internal/controllers/apiservice"
	"berth/controlplane/internal/controllers/leader"
	"berth/controlplane/internal/controllers/nodelifecycle"
	"berth/controlplane/internal/storage/peers"
	"berth/internal/controller/autoscalers"
)

func (p process) leaderConfig(api *apiserver.Server, config apiserver.Config) leader.Config {
	return leader.Config{
		API:         api.LocalClient(),
		Direct:      config.Registry.Direct(config.Admission),
		Catalog:     p.Catalog,
		SyncCatalog: api.SyncCatalog,
		Etcd:        config.Etcd,
		Identity:    p.identity(),
		ACME:        p.ACME,
		Log:         p.Log,
		Settings: leader.Settings{
			FinishedPods: p.FinishedPods,
			APIService:   p.serviceConfig(config.Peers),
			Authority:    p.keys.Keys().Authority,
			CheckTypes:   dynamicadmission.NewKinds(p.Catalog, api.LocalClient()).CheckTypes,
			Tokens:       config.Accounts,
			Autoscaler:   autoscalers.Config{Source: api.Agents().Usage, Period: p.AutoscalerPeriod},
			Nodes: nodelifecycle.Policy{
				GracePeriod:      p.NodeGracePeriod,
				EvictionTimeout:  p.PodEvictionTimeout,
				Force:            p.ForceDeleteLostPods,
				EvictionInterval: time.Duration(float64(time.Second) / p.NodeEvictionRate),
			},
		},
	}
}

func (p process) serviceConfig(others *peers.Peers) apiservice.Config {
	return apiservice.Config{Range: p.ServiceRange, Port: int32(p.addresses.Listening.Port), Servers: others.Endpoints()}
}

// identity is unique while the server runs, as the data folder has a lock. What cannot be read counts as empty.
func (p process) identity() string {
	host, _ := os.Hostname()
	machine, _ := os.ReadFile("/etc/machine-id")
	folder, _ := filepath.Abs(p.DataDir)
	return fmt.Sprintf("%s_%.6x", host, sha256.Sum256(fmt.Appendf(nil, "%q %q %q", machine, folder, p.addresses.Advertised())))
}
