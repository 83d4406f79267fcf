// Package admin serves Berth's own routes, for certificates, tokens, name bindings and snapshots, and is their client.
package admin

import "time"

const (
	tokensPath   = "/berth/v1/tokens"
	bindingsPath = "/berth/v1/claims"
	// SnapshotPath streams a snapshot of etcd, which can take long.
	SnapshotPath = "/berth/v1/snapshot"
)

type tokenRequest struct {
	Lifetime time.Duration `json:"lifetime"`
}

// Invitation is all that a node needs to join.
type Invitation struct {
	// URLs are those of all servers.
	URLs   []string `json:"urls"`
	Token  string   `json:"token"`
	CAHash string   `json:"caHash"`
}
