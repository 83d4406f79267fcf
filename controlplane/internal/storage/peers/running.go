package peers

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	store "berth/controlplane/internal/storage/etcd"
)

const runningPrefix = "/berth/running/"

// Location says where the other servers find one that runs. Both are HOST:PORT.
type Location struct {
	Advertised string `json:"advertised"`
	// Own is on the server's machine.
	Own string `json:"own"`
}

// runningServer is a stored format.
type runningServer struct {
	Location
	WireGuard bool `json:"wireGuard,omitempty"`
}

func (e *Endpoints) running(ctx context.Context) ([]runningServer, error) {
	return store.Records[runningServer]{KV: e.etcd, Prefix: runningPrefix}.List(ctx)
}

func (e *Endpoints) listLocation(ctx context.Context, lease clientv3.LeaseID, location Location) error {
	record, err := json.Marshal(runningServer{Location: location, WireGuard: e.wireGuard})
	if err != nil {
		return fmt.Errorf("encoding this server's location: %w", err)
	}
	if _, err := e.etcd.Put(ctx, fmt.Sprintf("%s%x", runningPrefix, lease), string(record), clientv3.WithLease(lease)); err != nil {
		return fmt.Errorf("listing this server's location: %w", err)
	}
	return nil
}

// Others returns the HOST:PORT of each other server that runs.
func (e *Endpoints) Others(ctx context.Context) ([]string, error) {
	if e.etcd == nil {
		return nil, nil
	}
	running, err := e.running(ctx)
	var locations []Location
	for _, server := range running {
		locations = append(locations, server.Location)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return addressesOfOthers(e.location, locations), err
}

// addressesOfOthers passes over an address that several servers advertise, which is a load balancer's or a name for all.
func addressesOfOthers(self Location, running []Location) (addresses []string) {
	for _, server := range running {
		sharesAddress := func(other Location) bool { return other != server && other.Advertised == server.Advertised }
		switch {
		case server == self, server == Location{}:
		case sharesAddress(self) || slices.ContainsFunc(running, sharesAddress):
			addresses = append(addresses, server.Own)
		default:
			addresses = append(addresses, server.Advertised)
		}
	}
	// A server that was killed and started again is listed twice for a while.
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
