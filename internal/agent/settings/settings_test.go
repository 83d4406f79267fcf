package settings

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"berth/internal/cli/clitest"
)

func parse(args []string) (Settings, error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	check := Define(flags)
	if err := flags.Parse(args); err != nil {
		return Settings{}, err
	}
	return check(flags.Args())
}

func TestTheKeysInTheDocsAreCurrent(t *testing.T) {
	define := func(flags *pflag.FlagSet) { Define(flags) }
	clitest.CheckTable(t, "../../../docs/configuration.md", "## The agent's keys", define)
	clitest.CheckExamples(t, "../../../packaging/config/agent.yaml", define)
}

func TestBadFlagsAreNamedWithoutTheirSecrets(t *testing.T) {
	for args, want := range map[string]string{
		"--runtime=podman": "use auto, containerd or docker",
		"--container-runtime-endpoint=tcp://host:2375":  "must be a socket on this machine",
		"--manifest-url-header=hunter2":                 "write it as 'Name: value'",
		"--manifest-url-header Authorization: hunter2":  "belongs to no flag",
		"--http-check-frequency=0s":                     "--http-check-frequency must be positive",
		"--hostname-override=under_score":               "cannot be a node's name",
		"--node-ip=nowhere":                             "--node-ip",
		"--pod-cidr=fd00::/64":                          "must be an IPv4 range",
		"--backoff-start=1h":                            "--backoff-max must not be shorter",
		"--registry-mirror=docker.io=me:hunter2@mirror": "--registry-mirror number 1",
		"--registry-mirror=docker.io=mirror":            "--registry-mirror number 1",
		"--eviction-hard=memory<1Gi":                    "memory.available",
		"--image-gc-high-threshold=50":                  "must not be above",
		"--system-reserved=memory=lots":                 "use an amount such as",
		"--kube-reserved=cpu=1 --cgroup-root=/":         "needs a --cgroup-root that can be limited",
		"--allowed-unsafe-sysctls=vm.*":                 "which a pod has no copy of",
		"--runtime-handler=fast=":                       "needs a program for each name",
		"--pod-logs-dir=logs":                           "must be absolute paths",
		"--container-log-max-files=1":                   "from 2 to",
	} {
		_, err := parse(strings.Fields("--hostname-override=node " + args))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestFlagsAsPeopleTypeThem(t *testing.T) {
	s, err := parse([]string{
		"--hostname-override=Web-1", "--container-runtime-endpoint=unix:///run/x.sock", "--registry-mirror=docker.io=https://Mirror.example:5000/hub/",
	})
	if err != nil {
		t.Fatal(err)
	}
	if got, want := s.NodeName+" "+s.Runtime.Socket+" "+s.Pulls.Mirrors["docker.io"][0], "web-1 /run/x.sock mirror.example:5000/hub"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
