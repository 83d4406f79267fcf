package wireguard

import (
	"fmt"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"berth/internal/statefile"
)

// storedKey is a stored format.
type storedKey struct {
	// Node keeps a copy of a machine's disk from giving two nodes one key.
	Node    string `json:"node"`
	Private []byte `json:"privateKey"`
}

func keyFile(path string) statefile.File[storedKey] { return statefile.File[storedKey]{Path: path} }

// loadOrCreateKey replaces one that is damaged. The other nodes follow as soon as the new one is published.
func loadOrCreateKey(path, node string) (wgtypes.Key, error) {
	// The error is dropped, as it could quote the file.
	stored, _, _ := keyFile(path).Load()
	if key, err := wgtypes.NewKey(stored.Private); err == nil && stored.Node == node {
		return key, nil
	}
	key, err := wgtypes.GeneratePrivateKey()
	if err != nil {
		return key, fmt.Errorf("making a WireGuard key: %w", err)
	}
	return key, keyFile(path).SaveDurably(storedKey{Node: node, Private: key[:]})
}
