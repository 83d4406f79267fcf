// Package admin serves Berth's own routes, for certificates, tokens, name bindings, users, keys and snapshots, and is their client.
package admin

import "time"

const (
	tokensPath   = "/berth/v1/tokens"
	bindingsPath = "/berth/v1/claims"
	usersPath    = "/berth/v1/users"
	keysPath     = "/berth/v1/keys"
	// RotationsPath replaces a key, which takes long if there are many Secrets.
	RotationsPath = "/berth/v1/rotations"
	// SnapshotPath streams a snapshot of etcd, which can take long.
	SnapshotPath = "/berth/v1/snapshot"
)

type tokenRequest struct {
	Lifetime time.Duration `json:"lifetime"`
}

// Login is a new user's.
type Login struct {
	Kubeconfig string   `json:"kubeconfig"`
	Warnings   []string `json:"warnings"`
}

// Invitation is all that a node needs to join.
type Invitation struct {
	// URLs are those of all servers.
	URLs   []string `json:"urls"`
	Token  string   `json:"token"`
	CAHash string   `json:"caHash"`
}
