package registry

import (
	"context"
	"fmt"
	"net/netip"

	clientv3 "go.etcd.io/etcd/client/v3"

	"berth/controlplane/internal/storage/etcd"
)

const (
	podRangeKey = "/berth/pod-range"
	// NewPodRange is clear of the defaults of container engines, VPNs and clouds. Podman has all from 10.88.0.0 up,
	// Mullvad 10.64.0.0/10, Docker 172.16.0.0/12 and 192.168.0.0/16, and most others a range below 10.54.0.0.
	NewPodRange = "10.58.0.0/15"
	// unrecordedPodRange is that of a cluster from before the store held the range.
	unrecordedPodRange = "10.88.0.0/15"
)

// SettlePodRange returns the range that is wanted, or without one the cluster's own, and records it in the store.
// It must come before New, whose namespaces tell a used store from a new one. A range that check refuses is not recorded.
func SettlePodRange(ctx context.Context, kv clientv3.KV, wanted netip.Prefix, check func(netip.Prefix) error) (netip.Prefix, error) {
	for {
		read, err := kv.Txn(ctx).Then(clientv3.OpGet(podRangeKey), clientv3.OpGet(keyPrefix+"/namespaces/default", clientv3.WithCountOnly())).Commit()
		if err != nil {
			return netip.Prefix{}, fmt.Errorf("reading the cluster's pod range: %w", err)
		}
		records := read.Responses[0].GetResponseRange().Kvs
		used := read.Responses[1].GetResponseRange().Count > 0
		text := NewPodRange
		recordedAt := int64(0)
		if len(records) > 0 {
			text = string(records[0].Value)
			recordedAt = records[0].ModRevision
		} else if used {
			text = unrecordedPodRange
		}
		settled := wanted
		if !wanted.IsValid() {
			settled, err = netip.ParsePrefix(text)
		}
		if err != nil {
			return settled, fmt.Errorf("%s in etcd is damaged: %w; name the cluster's range with --cluster-cidr", podRangeKey, err)
		}
		if err := check(settled); err != nil || recordedAt > 0 && text == settled.String() {
			return settled, err
		}
		written, err := kv.Txn(ctx).If(etcd.WrittenAt(podRangeKey, recordedAt)).Then(clientv3.OpPut(podRangeKey, settled.String())).Commit()
		if etcd.IsNoSpace(err) {
			// The server must run to take deletes. The next start comes to the same range.
			return settled, nil
		}
		if err != nil {
			return settled, fmt.Errorf("recording the cluster's pod range: %w", err)
		}
		// Otherwise another server was first.
		if written.Succeeded {
			return settled, nil
		}
	}
}
