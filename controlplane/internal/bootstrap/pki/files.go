package pki

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/atomicwriter"
)

// Files are the contents of a folder of keys, by name.
type Files map[string][]byte

// fileNames are those that every folder has, and that never change.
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
	switch content, err := os.ReadFile(filepath.Join(dir, rotationsFile)); {
	case err == nil:
		files[rotationsFile] = content
	case !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("reading the keys: %w", err)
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
	keys := Keys{Authority: &Authority{Certificate: pair.Leaf, key: pair.PrivateKey}, Secrets: f[secretsKeyFile]}
	authority, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		return Keys{}, fmt.Errorf("deriving the key for tokens: %w", err)
	}
	keys.tokens = sha256.Sum256(append([]byte("berth service account tokens\x00"), authority...))
	if content, rotated := f[rotationsFile]; rotated && (json.Unmarshal(content, &keys.Rotations) != nil || !keys.Rotations.isWhole()) {
		return Keys{}, fmt.Errorf("reading the rotated keys: %s is damaged", rotationsFile)
	}
	return keys, nil
}

// SameCluster reports whether both are the same keys, but for rotations.
func (f Files) SameCluster(other Files) bool {
	return !slices.ContainsFunc(fileNames(), func(name string) bool { return !bytes.Equal(f[name], other[name]) })
}

// Write makes the folder. It appears whole or not at all.
func (f Files) Write(dir string) error {
	draft := dir + ".new"
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return fmt.Errorf("making the folder of the keys: %w", err)
	}
	for _, name := range append(fileNames(), rotationsFile) {
		if f[name] == nil {
			continue
		}
		if err := atomicwriter.WriteFile(filepath.Join(draft, name), f[name], 0o600); err != nil {
			return fmt.Errorf("writing %s: %w", name, err)
		}
	}
	if err := os.Rename(draft, dir); err != nil {
		return fmt.Errorf("moving the keys into place: %w", err)
	}
	return nil
}
