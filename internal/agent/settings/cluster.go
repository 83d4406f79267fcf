package settings

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/cert"

	"berth/internal/agent/certificate"
	"berth/internal/cli"
)

// clusterSettings concern the API server.
type clusterSettings struct {
	Kubeconfig        string
	OfflineCache      bool
	NodeLabels        map[string]string
	taintTexts        []string
	Taints            []v1.Taint
	Address           netip.Addr
	Port              uint16
	ClientCAFile      string
	BearerTokens      bool
	CertFile, KeyFile string
	TokenMaxAge       time.Duration
	RenewEvery        time.Duration
}

func (s *clusterSettings) register(flags *pflag.FlagSet) {
	flags.StringVar(&s.Kubeconfig, "kubeconfig", "", "credentials for an API server (default: those that join has put in the root folder, if any)")
	flags.BoolVar(&s.OfflineCache, "offline-cache", true, "keep the API server's pods, ConfigMaps and Secrets on the disk, to run them while it is away")
	flags.StringToStringVar(&s.NodeLabels, "node-labels", nil, "the Node's labels, as `KEY=VALUE,...`")
	flags.StringSliceVar(&s.taintTexts, "register-with-taints", nil, "the taints of a new Node, as `KEY=VALUE:EFFECT,...`")
	flags.DurationVar(&s.RenewEvery, "node-status-update-frequency", 10*time.Second, "how often the Node is checked and its Lease renewed; keep it within a quarter of the control plane's --node-monitor-grace-period")
	flags.TextVar(&s.Address, "address", netip.Addr{}, "`address` of the TLS port for the control plane (default: all)")
	flags.Uint16Var(&s.Port, "port", 10250, "that port, which is open only with a kubeconfig; 0 turns it off")
	flags.StringVar(&s.ClientCAFile, "client-ca-file", "", "CA of the client certificate with which a Kubernetes API server calls that port")
	flags.BoolVar(&s.BearerTokens, "authentication-token-webhook", true, "let that port take the bearer tokens that the API server accepts")
	flags.StringVar(&s.CertFile, "tls-cert-file", "", "that port's certificate for a Kubernetes API server (default: self-signed)")
	flags.StringVar(&s.KeyFile, "tls-private-key-file", "", "its key")
	flags.DurationVar(&s.TokenMaxAge, "service-account-token-max-age", 24*time.Hour, "age at which a pod's token is replaced, if 80% of its life has not passed by then")
	cli.MarkFiles(flags, "kubeconfig", "client-ca-file", "tls-cert-file", "tls-private-key-file")
	cli.MarkPairs(flags, "node-labels", "=")
}

func (s *clusterSettings) complete(root string) (err error) {
	if _, err := os.Stat(certificate.Kubeconfig(root)); err == nil && s.Kubeconfig == "" {
		s.Kubeconfig = certificate.Kubeconfig(root)
	}
	if s.Kubeconfig != "" {
		s.Kubeconfig, err = filepath.Abs(s.Kubeconfig)
		if err != nil {
			return fmt.Errorf("resolving --kubeconfig: %w", err)
		}
	}
	if s.RenewEvery < 100*time.Millisecond {
		return errors.New("--node-status-update-frequency must be at least 100ms")
	}
	if errs := metavalidation.ValidateLabels(s.NodeLabels, field.NewPath("--node-labels")); len(errs) > 0 {
		return errs.ToAggregate()
	}
	for _, text := range s.taintTexts {
		taint, err := parseTaint(text)
		if err != nil {
			return err
		}
		s.Taints = append(s.Taints, taint)
	}
	if s.ClientCAFile != "" {
		if _, err := cert.NewPool(s.ClientCAFile); err != nil {
			return fmt.Errorf("--client-ca-file must hold certificates as PEM: %w", err)
		}
	}
	if (s.CertFile == "") != (s.KeyFile == "") {
		return errors.New("--tls-cert-file and --tls-private-key-file go together; set both")
	}
	if s.CertFile != "" {
		if _, err := tls.LoadX509KeyPair(s.CertFile, s.KeyFile); err != nil {
			return fmt.Errorf("--tls-cert-file and --tls-private-key-file must be a pair, as PEM: %w", err)
		}
	}
	return nil
}

func parseTaint(text string) (v1.Taint, error) {
	label, effect, _ := strings.Cut(strings.TrimSpace(text), ":")
	key, value, _ := strings.Cut(label, "=")
	effects := []v1.TaintEffect{v1.TaintEffectNoSchedule, v1.TaintEffectPreferNoSchedule, v1.TaintEffectNoExecute}
	index := slices.IndexFunc(effects, func(known v1.TaintEffect) bool { return strings.EqualFold(string(known), effect) })
	if index < 0 || len(metavalidation.ValidateLabels(map[string]string{key: value}, nil)) > 0 {
		return v1.Taint{}, fmt.Errorf("--register-with-taints has %q; write KEY=VALUE:EFFECT or KEY:EFFECT, with NoSchedule, PreferNoSchedule or NoExecute", text)
	}
	return v1.Taint{Key: key, Value: value, Effect: effects[index]}, nil
}
