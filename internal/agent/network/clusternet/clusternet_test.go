package clusternet

import (
	"context"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/network/policies"
	"berth/internal/trust"
)

func TestPodRange(t *testing.T) {
	berth := facts{Berth: true, Ranges: trust.Ranges{Pods: netip.MustParsePrefix("10.88.0.0/16")}}
	for _, c := range []struct {
		known        facts
		ranges, want string
	}{
		{berth, "10.88.1.0/24 10.99.0.0/24", "10.88.0.0/16"}, {facts{}, "none", "invalid Prefix"}, {facts{}, "none 10.1.1.0/24 none", "10.1.1.0/24"},
		{facts{}, "10.1.1.0/24 10.1.2.0/24", "10.1.0.0/22"}, {facts{}, "10.1.0.0/24 10.1.0.0/16", "10.1.0.0/16"}, {facts{}, "10.1.0.0/24 192.168.0.0/24", "0.0.0.0/0"},
	} {
		var peers []clustercache.Peer
		for text := range strings.FieldsSeq(c.ranges) {
			prefix, _ := netip.ParsePrefix(text)
			peers = append(peers, clustercache.Peer{Range: prefix})
		}
		if got := podRange(c.known, peers).String(); got != c.want {
			t.Errorf("%s: got %s, want %s", c.ranges, got, c.want)
		}
	}
}

// Time in the bubble passes only while keepStored blocks, so a loop that spins would hang this test.
func TestStoringRestsWhenAChangeThatFailedIsUndone(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "state")
	synctest.Test(t, func(t *testing.T) {
		options := Options{Node: "here", StatePath: filepath.Join(folder, "network.json"), Log: slog.New(slog.DiscardHandler)}
		m, service := New(options), &v1.Service{}
		m.advance(func(p *progress) { p.Known, p.liveServices = true, true })
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go m.keepStored(ctx)
		after := func(change func() error) {
			if err := change(); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
		}
		after(func() error { return nil })
		after(func() error { return os.RemoveAll(folder) })
		after(func() error { return os.WriteFile(folder, nil, 0o600) })
		after(func() error { m.cache.ServiceFeed().Changed(service); return nil })
		after(func() error { m.cache.ServiceFeed().Deleted(service); return nil })
		after(func() error { m.cache.ServiceFeed().Changed(service); return nil })
		after(func() error { return os.Remove(folder) })
		if got := New(options).cache.Snapshot().Services; len(got) != 1 {
			t.Errorf("stored %v", got)
		}
	})
}

// Pods start as soon as the node has its range. Without that on the disk, a reboot offline would bring none of them back.
func TestTheNodesRangeIsStoredWithoutAPause(t *testing.T) {
	path := filepath.Join(t.TempDir(), "network.json")
	synctest.Test(t, func(t *testing.T) {
		m := New(Options{Settings: Settings{Mode: On}, Network: &podnet.Network{}, Policies: policies.New(policies.Options{}), Node: "here", StatePath: path, Log: slog.New(slog.DiscardHandler)})
		m.advance(func(p *progress) { p.Known, p.liveServices, p.slices, p.nodes = true, true, true, true })
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go m.keepStored(ctx)
		synctest.Wait()

		own := clustercache.Peer{Name: "here", Range: netip.MustParsePrefix("10.88.1.0/24")}
		m.cache.Restore(clustercache.Snapshot{Peers: []clustercache.Peer{own}})
		m.advance(func(p *progress) { p.self = own })
		synctest.Wait()
		if last, _, err := stateFile(path).Load(); err != nil || !slices.Contains(last.Cache.Peers, own) {
			t.Errorf("the disk has the nodes %v (%v), want %v", last.Cache.Peers, err, own)
		}
	})
}
