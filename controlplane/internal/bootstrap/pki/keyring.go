package pki

import (
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/sys/atomicwriter"
	"k8s.io/apiserver/pkg/authentication/user"

	"berth/internal/statefile"
)

// The common names of the administrator's certificate and of the servers'.
const (
	AdminName  = "berth:admin"
	ServerName = "berth-controlplane"
)

// Keyring is a folder of keys that can be rotated while the server runs.
type Keyring struct {
	dir     string
	mu      sync.Mutex
	current atomic.Pointer[Keys]
}

// OpenKeyring loads a folder.
func OpenKeyring(dir string) (*Keyring, error) {
	keys, err := Load(dir)
	if err != nil {
		return nil, err
	}
	ring := &Keyring{dir: dir}
	ring.current.Store(&keys)
	return ring, nil
}

// Keys must not be changed. The pointer is the same until they are rotated.
func (k *Keyring) Keys() *Keys { return k.current.Load() }

// Add puts rotations on the disk, and then into effect.
func (k *Keyring) Add(rotations Rotations) error {
	if !rotations.isWhole() {
		return errors.New("a rotated key is damaged")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	keys := *k.Keys()
	merged := keys.Rotations.Merge(rotations)
	if reflect.DeepEqual(merged, keys.Rotations) {
		return nil
	}
	content, err := json.Marshal(merged)
	if err != nil {
		return fmt.Errorf("encoding the rotated keys: %w", err)
	}
	if err := atomicwriter.WriteFile(filepath.Join(k.dir, rotationsFile), content, 0o600); err != nil {
		return fmt.Errorf("writing the rotated keys: %w", err)
	}
	if err := statefile.Flush(k.dir); err != nil {
		return err
	}
	keys.Rotations = merged
	k.current.Store(&keys)
	return nil
}

// Admin is the identity of the current administrator's credential.
func (k *Keyring) Admin(lifetime time.Duration) Identity {
	subject := pkix.Name{CommonName: AdminName, Organization: []string{user.SystemPrivilegedGroup}, SerialNumber: strconv.Itoa(k.Keys().Rotations.Admin)}
	return Identity{Subject: subject, Lifetime: lifetime}
}

// AdminReplaced reports whether an administrator's certificate is from before the last rotation.
func (k *Keyring) AdminReplaced(subject pkix.Name) bool {
	// One without a number is from before the first.
	generation, _ := strconv.Atoi(subject.SerialNumber)
	return generation < k.Keys().Rotations.Admin
}
