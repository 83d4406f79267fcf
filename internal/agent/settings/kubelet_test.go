package settings

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"berth/internal/cli"
)

const kubeletHeader = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"

// fromKubeadm is shaped as the file that kubeadm writes, with a zero for each default.
const fromKubeadm = kubeletHeader + `authentication:
  anonymous: {enabled: false}
  webhook: {cacheTTL: 0s, enabled: false}
cgroupDriver: systemd
clusterDNS: [10.96.0.10]
containerRuntimeEndpoint: ""
crashLoopBackOff: {}
evictionPressureTransitionPeriod: 0s
fileCheckFrequency: 0s
logging:
  flushFrequency: 0
  verbosity: 0
rotateCertificates: true
staticPodPath: /etc/kubernetes/manifests
syncFrequency: 0s
`

// withFile returns the settings of an agent that has read a configuration file, and what it has printed.
func withFile(t *testing.T, content string, args ...string) (s Settings, printed string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	define := func(flags *pflag.FlagSet) cli.Action {
		check := Define(flags)
		return func(_ context.Context, args []string) (err error) {
			s, err = check(args)
			return err
		}
	}
	var stderr strings.Builder
	program := cli.Program{Name: "agent", ConfigFile: path, Translate: FromKubelet, Commands: []cli.Command{{Define: define}}}
	program.Run(t.Context(), append(args, "--hostname-override=node"), io.Discard, &stderr)
	return s, strings.ReplaceAll(stderr.String(), path, "FILE")
}

func TestAKubeletConfigurationHasItsEffectAndTheRestIsNamed(t *testing.T) {
	s, printed := withFile(t, strings.ReplaceAll(fromKubeadm+`maxPods: 40
podPidsLimit: 300
systemReserved: {cpu: 100m, memory: 1Gi}
kubeReserved: {cpu: "1"}
evictionHard: {memory.available: 200Mi, pid.available: 5%}
registerWithTaints: [{key: edge, effect: NoSchedule}]
`, "\n", "\r\n"), "--max-pods=50")
	got := fmt.Sprintln(s.ManifestPath, s.CgroupDriver, s.MaxPods, s.Policy.MaxPIDs, s.Reserved.Cpu(), s.Reserved.Memory(), s.thresholdsFlag, s.FileFrequency > 0, s.BearerTokens)
	if want := "/etc/kubernetes/manifests systemd 50 300 1100m 1Gi memory.available<200Mi true false\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	const ignored = "authentication.anonymous, authentication.webhook.cacheTTL, logging.flushFrequency, logging.verbosity, rotateCertificates, evictionHard.pid.available"
	if want := "agent: FILE: ignoring these keys: " + ignored + "\n"; printed != want {
		t.Errorf("printed %q, want %q", printed, want)
	}
}

func TestABadKubeletConfigurationNamesItsLine(t *testing.T) {
	for content, want := range map[string]string{
		kubeletHeader + "maxPods: many":              "FILE: line 3",
		kubeletHeader + "systemReserved: {gpu: '1'}": "FILE: line 3: system-reserved",
		"apiVersion: v1\nkind: ConfigMap":            "FILE: line 1: the only kind",
	} {
		if _, printed := withFile(t, content); !strings.Contains(printed, want) {
			t.Errorf("%s: printed %q, want %q", content, printed, want)
		}
	}
}

func TestEachKubeletKeyHasItsFlag(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	Define(flags)
	for key, flag := range kubeletKeys() {
		if flags.Lookup(flag) == nil {
			t.Errorf("%s stands for --%s, which does not exist", key, flag)
		}
	}
}
