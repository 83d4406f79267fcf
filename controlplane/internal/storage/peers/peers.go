// Package peers keeps the list of the servers that share an external etcd, and tells the nodes of them.
package peers

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	store "berth/controlplane/internal/storage/etcd"
	"berth/internal/backoff"
	"berth/internal/mailbox"
	"berth/internal/trust"
)

const (
	prefix = "/berth/servers/"
	// A server that is down stays listed, as the nodes must know it when it returns.
	forgetAfter  = 7 * 24 * time.Hour
	refreshEvery = time.Hour
)

// server is a stored format.
type server struct {
	URL       string       `json:"url"`
	Seen      time.Time    `json:"seen"`
	Ranges    trust.Ranges `json:"ranges"`
	WireGuard bool         `json:"wireGuard,omitempty"`
}

// Peers is one server's view of all.
type Peers struct {
	etcd *clientv3.Client
	self atomic.Pointer[server]
	// listed is the URL under which this server was last written, and moved says that it has another now.
	listed string
	moved  mailbox.Signal
	log    *slog.Logger
	header atomic.Pointer[string]

	endpoints *Endpoints
}

// Alone is for a server whose store no other can reach.
func Alone(url string, wireGuard bool) *Peers {
	return newPeers(nil, server{URL: url, WireGuard: wireGuard}, nil)
}

func newPeers(etcd *clientv3.Client, self server, log *slog.Logger) *Peers {
	p := &Peers{etcd: etcd, listed: self.URL, moved: mailbox.NewSignal(), log: log}
	p.endpoints = &Endpoints{etcd: etcd, wireGuard: self.WireGuard, moved: mailbox.NewSignal()}
	p.self.Store(&self)
	return p
}

// SetURL has one caller. Follow then lists the server under that URL alone.
func (p *Peers) SetURL(url string) {
	if self := *p.self.Load(); self.URL != url {
		self.URL = url
		p.self.Store(&self)
		p.moved.Notify()
	}
}

// KeyOf returns a server's key in etcd.
func KeyOf(url string) string { return prefix + strings.TrimPrefix(url, "https://") }

// Register lists this server among those of an etcd.
func Register(ctx context.Context, etcd *clientv3.Client, url string, ranges trust.Ranges, wireGuard bool, log *slog.Logger) (*Peers, error) {
	p := newPeers(etcd, server{URL: url, Ranges: ranges, WireGuard: wireGuard}, log)
	// The server must run to take the deletes that free space. Follow lists it later.
	if err := p.refresh(ctx); err != nil && !store.IsNoSpace(err) {
		return nil, fmt.Errorf("listing this server in etcd: %w", err)
	}
	others, _, err := p.readOthers(ctx)
	for _, other := range others {
		// It is not an error, as a range is widened on one server after the other.
		if other.Ranges != ranges {
			log.Warn("another server has other ranges; give all the same --cluster-cidr and --service-cluster-ip-range",
				"server", other.URL, "pods", other.Ranges.Pods, "services", other.Ranges.Services)
		}
		if other.WireGuard && !wireGuard {
			log.Warn("the nodes go on encrypting while another server has --wireguard", "server", other.URL)
		}
	}
	return p, err
}

func (p *Peers) refresh(ctx context.Context) error {
	self := *p.self.Load()
	self.Seen = time.Now().UTC()
	record, err := json.Marshal(self)
	if err != nil {
		return fmt.Errorf("encoding its entry: %w", err)
	}
	if _, err := p.etcd.Put(ctx, KeyOf(self.URL), string(record)); err != nil {
		return fmt.Errorf("writing its entry: %w", err)
	}
	if p.listed != self.URL {
		if _, err := p.etcd.Delete(ctx, KeyOf(p.listed)); err != nil {
			return fmt.Errorf("deleting the entry of its old address: %w", err)
		}
		p.listed = self.URL
	}
	return nil
}

func (p *Peers) readOthers(ctx context.Context) (others []server, revision int64, err error) {
	if p.etcd == nil {
		return nil, 0, nil
	}
	response, err := p.etcd.Get(ctx, prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, 0, fmt.Errorf("listing the servers: %w", err)
	}
	for _, stored := range response.Kvs {
		var s server
		if json.Unmarshal(stored.Value, &s) == nil && s.URL != p.self.Load().URL && time.Since(s.Seen) < forgetAfter {
			others = append(others, s)
		}
	}
	return others, response.Header.Revision, nil
}

func (p *Peers) urls(others []server) []string {
	urls := []string{p.self.Load().URL}
	for _, other := range others {
		urls = append(urls, other.URL)
	}
	return urls
}

// URLs are those of all servers, with this one's first.
func (p *Peers) URLs(ctx context.Context) ([]string, error) {
	others, _, err := p.readOthers(ctx)
	return p.urls(others), err
}

// Follow keeps this server listed, and what Announce tells up to date, until ctx ends.
func (p *Peers) Follow(ctx context.Context) {
	for p.etcd != nil && ctx.Err() == nil {
		round, cancel := context.WithTimeout(ctx, refreshEvery)
		p.watch(round)
		cancel()
		if backoff.Wait(ctx, time.Second) != nil {
			return
		}
		if err := p.refresh(ctx); err != nil && ctx.Err() == nil {
			p.log.Debug("cannot refresh this server's entry in etcd", "error", err)
		}
	}
}

// watch returns on any break, after which the entry may be gone with a restore.
func (p *Peers) watch(ctx context.Context) {
	var changes clientv3.WatchChan
	for {
		others, revision, err := p.readOthers(ctx)
		if err != nil {
			return
		}
		if len(others) == 0 {
			p.header.Store(nil)
		} else {
			p.header.Store(new(strings.Join(p.urls(others), ",")))
		}
		if changes == nil {
			changes = p.etcd.Watch(clientv3.WithRequireLeader(ctx), prefix, clientv3.WithPrefix(), clientv3.WithRev(revision+1))
		}
		select {
		case <-p.moved:
			return
		case change, open := <-changes:
			if !open || change.Err() != nil {
				return
			}
		}
	}
}

// Announce names the servers in an answer, if there are several. A node so hears of a new one with its next heartbeat.
func (p *Peers) Announce(answer http.Header) {
	if urls := p.header.Load(); urls != nil {
		answer.Set(trust.ServersHeader, *urls)
	}
}
