// Package interop tests Berth against unmodified Kubernetes programs. Run it with make test-interop.
package interop

import (
	"fmt"
	"os"
	"testing"

	"berth/test/framework/host"
)

func TestMain(m *testing.M) {
	if err := host.FindKubernetes(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(host.Main(m))
}
