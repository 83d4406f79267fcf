package main

import (
	"testing"

	"github.com/spf13/pflag"

	"berth/internal/cli/clitest"
)

func TestTheKeysInTheDocsAreCurrent(t *testing.T) {
	define := func(flags *pflag.FlagSet) { serverFlags(flags) }
	clitest.CheckTable(t, "../../docs/configuration.md", "## The control plane's keys", define)
	clitest.CheckExamples(t, "../../packaging/config/controlplane.yaml", define)
}
