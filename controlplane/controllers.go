package controlplane

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"berth/controlplane/internal/apiserver"
	"berth/controlplane/internal/apiserver/registry"
	"berth/controlplane/internal/controllers/leader"
	"berth/controlplane/internal/controllers/nodelifecycle"
	"berth/controlplane/internal/storage/etcd"
	"berth/internal/controller/autoscalers"
)

func (p process) leaderConfig(api *apiserver.Server, direct registry.Direct, client *etcd.Client) leader.Config {
	return leader.Config{
		API:      api.LocalClient(),
		Direct:   direct,
		Catalog:  p.Catalog,
		Etcd:     client,
		Identity: p.identity(),
		Log:      p.Log,
		Settings: leader.Settings{
			FinishedPods: p.FinishedPods,
			APIPort:      int32(p.addresses.Listening.Port),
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

// identity is unique while the server runs, as the data folder has a lock. What cannot be read counts as empty.
func (p process) identity() string {
	host, _ := os.Hostname()
	machine, _ := os.ReadFile("/etc/machine-id")
	folder, _ := filepath.Abs(p.DataDir)
	return fmt.Sprintf("%s_%.6x", host, sha256.Sum256(fmt.Appendf(nil, "%q %q %q", machine, folder, p.addresses.Advertised())))
}
