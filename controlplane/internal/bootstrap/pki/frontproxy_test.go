package pki

import (
	"path/filepath"
	"testing"
)

func TestTheFrontProxysCAIsTheSameOnEveryServerAndOnlyThere(t *testing.T) {
	own, other := filepath.Join(t.TempDir(), "keys"), filepath.Join(t.TempDir(), "keys")
	for _, dir := range []string{own, other} {
		if err := Create(dir); err != nil {
			t.Fatal(err)
		}
	}
	derive := func(dir string) *Authority {
		keys, err := Load(dir)
		if err != nil {
			t.Fatal(err)
		}
		authority, err := keys.Authority.FrontProxy()
		if err != nil {
			t.Fatal(err)
		}
		return authority
	}
	if !derive(own).Certificate.Equal(derive(own).Certificate) {
		t.Error("two servers with the same keys differ")
	}
	if derive(own).Certificate.CheckSignatureFrom(derive(other).Certificate) == nil {
		t.Error("two clusters have the same key")
	}
}
