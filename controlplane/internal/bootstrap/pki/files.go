package pki

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/moby/sys/atomicwriter"
)

// Files are the contents of a folder of keys, by name.
type Files map[string][]byte

func fileNames() []string { return []string{caFile, caKeyFile, secretsKeyFile} }

// Read returns a folder's keys as they are stored.
func Read(dir string) (Files, error) {
	files := Files{}
	for _, name := range fileNames() {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return nil, fmt.Errorf("reading the keys: %w", err)
		}
		files[name] = content
	}
	return files, nil
}

// Parse checks them.
func (f Files) Parse() (Keys, error) {
	pair, err := tls.X509KeyPair(f[caFile], f[caKeyFile])
	if err != nil {
		return Keys{}, fmt.Errorf("reading the CA: %w", err)
	}
	if len(f[secretsKeyFile]) != secretsKeySize {
		return Keys{}, fmt.Errorf("reading the key of the Secrets: %s is damaged", secretsKeyFile)
	}
	return Keys{Authority: &Authority{Certificate: pair.Leaf, key: pair.PrivateKey}, Secrets: f[secretsKeyFile]}, nil
}

// Equal reports whether both are the same keys.
func (f Files) Equal(other Files) bool { return maps.EqualFunc(f, other, bytes.Equal) }

// Write makes the folder. It appears whole or not at all.
func (f Files) Write(dir string) error {
	draft := dir + ".new"
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return fmt.Errorf("making the folder of the keys: %w", err)
	}
	for _, name := range fileNames() {
		if err := atomicwriter.WriteFile(filepath.Join(draft, name), f[name], 0o600); err != nil {
			return fmt.Errorf("writing %s: %w", name, err)
		}
	}
	if err := os.Rename(draft, dir); err != nil {
		return fmt.Errorf("moving the keys into place: %w", err)
	}
	return nil
}
