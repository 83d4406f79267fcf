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

// Location says where the other servers find one that runs. Both are HOST:PORT. It is a stored format.
type Location struct {
	Advertised string `json:"advertised"`
	// Own is on the server's machine.
	Own string `json:"own"`
}

func (e *Endpoints) listLocation(ctx context.Context, lease clientv3.LeaseID, location Location) error {
	record, err := json.Marshal(location)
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
	running, err := store.Records[Location]{KV: e.etcd, Prefix: runningPrefix}.List(ctx)
	e.mu.Lock()
	defer e.mu.Unlock()
	return addressesOfOthers(e.location, running), err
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
