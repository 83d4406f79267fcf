package main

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

	"berth/internal/credential"
)

// clusterSettings concern the API server.
type clusterSettings struct {
	kubeconfig        string
	offlineCache      bool
	nodeLabels        map[string]string
	taintTexts        []string
	taints            []v1.Taint
	address           netip.Addr
	port              uint16
	clientCAFile      string
	certFile, keyFile string
	tokenMaxAge       time.Duration
	renewEvery        time.Duration
}

func (s *clusterSettings) register(flags *pflag.FlagSet) {
	flags.StringVar(&s.kubeconfig, "kubeconfig", "", "credentials for an API server (default: those that join has put in the root folder, if any)")
	flags.BoolVar(&s.offlineCache, "offline-cache", true, "keep the API server's pods, ConfigMaps and Secrets on the disk, to run them while it is away")
	flags.StringToStringVar(&s.nodeLabels, "node-labels", nil, "the Node's labels, as `KEY=VALUE,...`")
	flags.StringSliceVar(&s.taintTexts, "register-with-taints", nil, "the taints of a new Node, as `KEY=VALUE:EFFECT,...`")
	flags.DurationVar(&s.renewEvery, "node-status-update-frequency", 10*time.Second, "how often the Node is checked and its Lease renewed; keep it within a quarter of the control plane's --node-monitor-grace-period")
	flags.TextVar(&s.address, "address", netip.Addr{}, "`address` of the TLS port for the control plane (default: all)")
	flags.Uint16Var(&s.port, "port", 10250, "that port, which is open only with a kubeconfig; 0 turns it off")
	flags.StringVar(&s.clientCAFile, "client-ca-file", "", "CA of the client certificate with which a Kubernetes API server calls that port")
	flags.StringVar(&s.certFile, "tls-cert-file", "", "that port's certificate for a Kubernetes API server (default: self-signed)")
	flags.StringVar(&s.keyFile, "tls-private-key-file", "", "its key")
	flags.DurationVar(&s.tokenMaxAge, "service-account-token-max-age", 24*time.Hour, "age at which a pod's token is replaced, if 80% of its life has not passed by then")
}

func (s *clusterSettings) complete(root string) (err error) {
	if _, err := os.Stat(credential.Kubeconfig(root)); err == nil && s.kubeconfig == "" {
		s.kubeconfig = credential.Kubeconfig(root)
	}
	if s.kubeconfig != "" {
		if s.kubeconfig, err = filepath.Abs(s.kubeconfig); err != nil {
			return err
		}
	}
	if s.renewEvery < 100*time.Millisecond {
		return errors.New("--node-status-update-frequency must be at least 100ms")
	}
	if errs := metavalidation.ValidateLabels(s.nodeLabels, field.NewPath("--node-labels")); len(errs) > 0 {
		return errs.ToAggregate()
	}
	for _, text := range s.taintTexts {
		taint, err := parseTaint(text)
		if err != nil {
			return err
		}
		s.taints = append(s.taints, taint)
	}
	if s.clientCAFile != "" {
		if _, err := cert.NewPool(s.clientCAFile); err != nil {
			return fmt.Errorf("--client-ca-file must hold certificates as PEM: %w", err)
		}
	}
	if (s.certFile == "") != (s.keyFile == "") {
		return errors.New("--tls-cert-file and --tls-private-key-file go together; set both")
	}
	if s.certFile != "" {
		if _, err := tls.LoadX509KeyPair(s.certFile, s.keyFile); err != nil {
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
