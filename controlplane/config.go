package controlplane

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/admission"
	podsecurity "k8s.io/pod-security-admission/api"

	"berth/controlplane/internal/apiserver/accounts"
	"berth/controlplane/internal/apiserver/audit"
	"berth/controlplane/internal/apiserver/oidc"
	"berth/controlplane/internal/apiserver/registry"
	"berth/internal/api/catalog"
	"berth/internal/controller/ingresses/acme"
)

// NewPodRange is that of a new cluster, unless Config names another.
const NewPodRange = registry.NewPodRange

// DefaultIssuer is that of ServiceAccounts' tokens, unless Config names another.
const DefaultIssuer = accounts.DefaultIssuer

// Config holds the settings of a server.
type Config struct {
	DataDir, Listen string
	// Advertise is the host in join commands, or empty to have one chosen.
	Advertise  string
	ExtraNames []string
	// EtcdServers is empty for the embedded etcd.
	EtcdServers                           []string
	EtcdCAFile, EtcdCertFile, EtcdKeyFile string
	// EtcdQuota is how many bytes the embedded etcd may hold.
	EtcdQuota int64

	CertificateLifetime, AdminLifetime time.Duration
	CompactionInterval, EventTTL       time.Duration

	ServiceAccountIssuer string
	// ExtendTokens has a pod's mounted token last a year.
	ExtendTokens bool
	// AuthenticationConfig is a file, or empty for no OIDC logins.
	AuthenticationConfig string
	// PodSecurity is the level of a namespace whose labels name none.
	PodSecurity string
	// Audit has no Path for a log in the data folder.
	Audit audit.Config

	// PodRange is zero to keep the cluster's own.
	ServiceRange, PodRange netip.Prefix
	NodePorts              utilnet.PortRange
	// NodePrefixLength is that of each node's share of PodRange.
	NodePrefixLength int
	// WireGuard has the nodes encrypt the traffic between them.
	WireGuard bool

	// Controllers lets this server stand for election to run the scheduler and the controllers.
	Controllers bool

	NodeGracePeriod, PodEvictionTimeout time.Duration
	// NodeEvictionRate is in nodes per second.
	NodeEvictionRate    float64
	ForceDeleteLostPods bool
	// FinishedPods is how many of them are kept, or 0 for all.
	FinishedPods int
	// AutoscalerPeriod is the time between two checks of each HorizontalPodAutoscaler.
	AutoscalerPeriod time.Duration
	// ACME is where the certificates of Ingresses come from.
	ACME acme.Settings
	// Profiling serves Go's profiles to administrators.
	Profiling bool

	// Catalog has the resources to serve. It may change while the server runs.
	Catalog *catalog.Catalog
	// AdmissionPlugins join the built-in ones.
	AdmissionPlugins []admission.Interface
	// OnServing, if set, is called whenever the API begins to answer, which it does again after a restore of etcd.
	OnServing func()
	Log       *slog.Logger
}

// minLifetime allows for certificates telling the time in whole seconds.
const minLifetime = 3 * time.Second

// Validate reports what is wrong with the settings, by the names of their flags.
func (c Config) Validate() error {
	return errors.Join(c.checkServing(), c.checkAccess(), c.checkEtcd(), c.checkRanges(), c.checkEviction(), c.ACME.Validate())
}

func (c Config) checkServing() error {
	if c.DataDir == "" {
		return errors.New("--data-dir must name a folder")
	}
	if _, _, err := net.SplitHostPort(c.Listen); err != nil {
		return fmt.Errorf("--listen must be HOST:PORT or :PORT, not %q", c.Listen)
	}
	if c.Advertise != "" && !isHost(c.Advertise) {
		return fmt.Errorf("--advertise-address must be an IP address or a lower-case DNS name, without a port, not %q", c.Advertise)
	}
	for _, name := range c.ExtraNames {
		if !isHost(strings.TrimPrefix(name, "*.")) {
			return fmt.Errorf("--tls-san must be an IP address or a lower-case DNS name, without a port, not %q", name)
		}
	}
	if min(c.CertificateLifetime, c.AdminLifetime) < minLifetime {
		return fmt.Errorf("--certificate-lifetime and --admin-certificate-lifetime must be at least %s", minLifetime)
	}
	return nil
}

func (c Config) checkAccess() error {
	if issuer, err := url.Parse(c.ServiceAccountIssuer); err != nil || issuer.Scheme != "https" || issuer.Host == "" || issuer.RawQuery+issuer.Fragment != "" {
		return fmt.Errorf("--service-account-issuer must be an https URL without a query, not %q", c.ServiceAccountIssuer)
	}
	if _, err := podsecurity.ParseLevel(c.PodSecurity); err != nil {
		return fmt.Errorf("--pod-security-default must be privileged, baseline or restricted, not %q", c.PodSecurity)
	}
	if c.AuthenticationConfig != "" {
		if err := oidc.Check(c.AuthenticationConfig, c.ServiceAccountIssuer); err != nil {
			return fmt.Errorf("--authentication-config: %w", err)
		}
	}
	switch {
	case c.Audit.PolicyFile == "" && c.Audit.Path != "":
		return errors.New("--audit-log-path needs --audit-policy-file, which says what to log")
	case c.Audit.PolicyFile == "":
		return nil
	case c.Audit.MaxSize < 1 || c.Audit.MaxBackups < 0 || c.Audit.MaxAge < 0:
		return errors.New("--audit-log-maxsize must be at least 1, and --audit-log-maxbackup and --audit-log-maxage at least 0")
	}
	if err := audit.CheckPolicy(c.Audit.PolicyFile); err != nil {
		return fmt.Errorf("--audit-policy-file: %w", err)
	}
	return nil
}

func isHost(host string) bool {
	if ip := net.ParseIP(host); ip != nil {
		return !ip.IsUnspecified()
	}
	return len(validation.IsDNS1123Subdomain(host)) == 0
}

func (c Config) checkEtcd() error {
	var schemes []string
	for _, server := range c.EtcdServers {
		parsed, err := url.Parse(server)
		if err != nil || parsed.Host == "" || parsed.User != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
			return errors.New("--etcd-servers must be URLs such as https://10.0.0.1:2379, without a user or password")
		}
		schemes = append(schemes, parsed.Scheme)
	}
	switch secure := slices.Contains(schemes, "https"); {
	case secure && slices.Contains(schemes, "http"):
		return errors.New("--etcd-servers must be all https or all http")
	case !secure && c.EtcdCAFile+c.EtcdCertFile+c.EtcdKeyFile != "":
		return errors.New("--etcd-cafile, --etcd-certfile and --etcd-keyfile need --etcd-servers with https URLs")
	case (c.EtcdCertFile == "") != (c.EtcdKeyFile == ""):
		return errors.New("--etcd-certfile and --etcd-keyfile must be given together")
	case c.CompactionInterval < 0 || c.CompactionInterval == 0 && len(schemes) == 0:
		return errors.New("--etcd-compaction-interval must be positive; only with --etcd-servers may it be 0")
	case c.EtcdQuota < 4<<20 || c.EtcdQuota > 100<<30:
		return errors.New("--etcd-quota must be from 4Mi to 100Gi")
	case c.AutoscalerPeriod < time.Second:
		return errors.New("--horizontal-pod-autoscaler-sync-period must be at least 1s")
	case c.EventTTL < time.Second:
		return errors.New("--event-ttl must be at least 1s")
	}
	return nil
}

func (c Config) checkEviction() error {
	switch rateInRange := c.NodeEvictionRate >= 0.0001 && c.NodeEvictionRate <= 1000; {
	case c.NodeGracePeriod < time.Second:
		return errors.New("--node-monitor-grace-period must be at least 1s, and should be four of the agents' --node-status-update-frequency")
	case c.PodEvictionTimeout < 0:
		return errors.New("--pod-eviction-timeout must not be negative; 0 evicts as soon as a node is not ready")
	case !rateInRange:
		return errors.New("--node-eviction-rate must be from 0.0001 to 1000 nodes a second, such as 0.1 for one every 10s")
	case c.FinishedPods < 0:
		return errors.New("--terminated-pod-gc-threshold must not be negative; 0 keeps all finished pods")
	}
	return nil
}

func (c Config) checkRanges() error {
	isNetwork := func(p netip.Prefix) bool { return p.Addr().Is4() && p == p.Masked() && p.Bits() >= 8 && p.Bits() <= 30 }
	switch {
	case !isNetwork(c.ServiceRange):
		return fmt.Errorf("--service-cluster-ip-range must be an IPv4 network from /8 to /30, such as 10.96.0.0/16, not %s", c.ServiceRange)
	case c.PodRange.IsValid() && !isNetwork(c.PodRange):
		return fmt.Errorf("--cluster-cidr must be an IPv4 network from /8 to /30, such as %s, not %s", NewPodRange, c.PodRange)
	case c.NodePorts.Base < 1 || c.NodePorts.Size < 1:
		return errors.New("--service-node-port-range must be a range of ports, such as 30000-32767")
	case c.PodRange.IsValid():
		return c.checkPodRange(c.PodRange)
	case c.NodePrefixLength < 8 || c.NodePrefixLength > 30:
		// The cluster's own range is known, and checked, once the store has answered.
		return errors.New("--node-cidr-mask-size must be from the size of --cluster-cidr to 30")
	}
	return nil
}

// checkPodRange checks that a range of pods goes with the other settings.
func (c Config) checkPodRange(pods netip.Prefix) error {
	switch {
	case c.ServiceRange.Overlaps(pods):
		return fmt.Errorf("--service-cluster-ip-range and --cluster-cidr, which is %s, must not overlap", pods)
	case c.NodePrefixLength < pods.Bits() || c.NodePrefixLength > 30:
		return fmt.Errorf("--node-cidr-mask-size must be from %d, the size of --cluster-cidr, to 30", pods.Bits())
	}
	return nil
}
