package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"berth/controlplane"
	"berth/internal/cli"
	"berth/internal/controller/autoscalers"
)

func dataDirFlag(flags *pflag.FlagSet, dataDir *string) {
	flags.StringVar(dataDir, "data-dir", "/var/lib/berth-controlplane", "folder for the keys, the embedded etcd and admin.kubeconfig")
	cli.MarkFolders(flags, "data-dir")
}

// serverFlags adds the server's flags. The function that it returns checks them, once they are parsed.
func serverFlags(flags *pflag.FlagSet) func(args []string) (controlplane.Config, error) {
	var c controlplane.Config
	var level slog.Level
	dataDirFlag(flags, &c.DataDir)
	flags.StringVar(&c.Listen, "listen", ":6443", "address of the API")
	flags.StringVar(&c.Advertise, "advertise-address", "", "name or IP address at which nodes reach the API (default: that of --listen, or of the default route)")
	flags.StringSliceVar(&c.ExtraNames, "tls-san", nil, "more names or IP addresses for the API's certificate")
	flags.DurationVar(&c.CertificateLifetime, "certificate-lifetime", 30*24*time.Hour, "lifetime of the server's and the nodes' certificates, which renew themselves")
	flags.DurationVar(&c.AdminLifetime, "admin-certificate-lifetime", 365*24*time.Hour, "lifetime of the certificate in admin.kubeconfig, and so of copies of that file")
	flags.StringVar(&c.ServiceAccountIssuer, "service-account-issuer", controlplane.DefaultIssuer, "`URL` that ServiceAccounts' tokens name as their issuer, and the API's audience")
	flags.BoolVar(&c.ExtendTokens, "service-account-extend-token-expiration", true, "let a pod's mounted token last a year in place of an hour, for programs that read it once; it still ends with its pod")
	flags.StringVar(&c.AuthenticationConfig, "authentication-config", "", "file with Kubernetes' AuthenticationConfiguration, for OIDC logins; changes need no restart")
	flags.StringVar(&c.PodSecurity, "pod-security-default", "privileged", "Pod Security `level` of a namespace whose labels name none: privileged, baseline or restricted")
	flags.StringVar(&c.Audit.PolicyFile, "audit-policy-file", "", "file with Kubernetes' audit Policy, which turns the audit log on")
	flags.StringVar(&c.Audit.Path, "audit-log-path", "", "file of the audit log, or - for the standard output (default: audit.log in the data folder)")
	flags.IntVar(&c.Audit.MaxSize, "audit-log-maxsize", 100, "megabytes at which the audit log starts a new file")
	flags.IntVar(&c.Audit.MaxBackups, "audit-log-maxbackup", 10, "how many old files of the audit log are kept; 0 keeps all")
	flags.IntVar(&c.Audit.MaxAge, "audit-log-maxage", 0, "how many days they are kept; 0 sets no limit")
	flags.StringSliceVar(&c.EtcdServers, "etcd-servers", nil, "URLs of an etcd cluster to use in place of the embedded one")
	flags.StringVar(&c.EtcdCAFile, "etcd-cafile", "", "CA of that cluster (default: the system's)")
	flags.StringVar(&c.EtcdCertFile, "etcd-certfile", "", "client certificate for that cluster")
	flags.StringVar(&c.EtcdKeyFile, "etcd-keyfile", "", "its key")
	quota := resource.QuantityValue{Quantity: resource.MustParse("8Gi")}
	flags.Var(&quota, "etcd-quota", "`size` at which the embedded etcd is full, and takes no new objects")
	flags.DurationVar(&c.CompactionInterval, "etcd-compaction-interval", 5*time.Minute, "how often history older than that is dropped; 0 leaves it to an external etcd")
	flags.DurationVar(&c.EventTTL, "event-ttl", time.Hour, "how long an Event is kept after its last write")
	flags.TextVar(&c.ServiceRange, "service-cluster-ip-range", netip.MustParsePrefix("10.96.0.0/16"), "IPv4 `range` of the Services' addresses")
	c.NodePorts = utilnet.PortRange{Base: 30000, Size: 2768}
	flags.Var(&c.NodePorts, "service-node-port-range", "`range` of the Services' node ports")
	flags.TextVar(&c.PodRange, "cluster-cidr", netip.Prefix{}, "IPv4 `range` from which each Node gets its podCIDR (default: the one that the cluster has, or "+controlplane.NewPodRange+" for a new one)")
	flags.IntVar(&c.NodePrefixLength, "node-cidr-mask-size", 24, "prefix length of a Node's podCIDR")
	flags.BoolVar(&c.WireGuard, "wireguard", false, "have the nodes encrypt the traffic between them; one that cannot is cut off from the others")
	flags.BoolVar(&c.Controllers, "controllers", true, "run the scheduler and the controllers when this server is elected; false serves the API alone")
	flags.DurationVar(&c.NodeGracePeriod, "node-monitor-grace-period", 40*time.Second, "how long a node may be silent, or absent while pods name it; make it at least four of the agents' --node-status-update-frequency")
	flags.DurationVar(&c.PodEvictionTimeout, "pod-eviction-timeout", 5*time.Minute, "how long a pod without a toleration of its own stays on a node that is not ready")
	flags.Float64Var(&c.NodeEvictionRate, "node-eviction-rate", 0.1, "from how many such nodes a second pods are evicted, at most")
	flags.BoolVar(&c.ForceDeleteLostPods, "force-delete-lost-pods", true, "remove a silent node's evicted pods after their grace period, or 5m if that is less; those of a Recreate Deployment or a Job that waits for failure stay")
	flags.IntVar(&c.FinishedPods, "terminated-pod-gc-threshold", 1000, "how many finished pods are kept; 0 keeps all")
	flags.DurationVar(&c.AutoscalerPeriod, "horizontal-pod-autoscaler-sync-period", autoscalers.DefaultPeriod, "how often the pods of each HorizontalPodAutoscaler are measured")
	c.ACME.AddFlags(flags)
	flags.BoolVar(&c.Profiling, "profiling", false, "serve Go's profiles to administrators, under /debug/pprof/")
	flags.TextVar(&level, "log-level", slog.LevelInfo, "`level` of the log: debug, info, warn or error")
	format := flags.String("logging-format", "text", "text or json")
	cli.MarkFiles(flags, "etcd-cafile", "etcd-certfile", "etcd-keyfile", "authentication-config", "audit-policy-file", "audit-log-path")
	cli.MarkChoices(flags, "pod-security-default", "privileged", "baseline", "restricted")
	cli.MarkChoices(flags, "log-level", "debug", "info", "warn", "error")
	cli.MarkChoices(flags, "logging-format", "text", "json")
	return func(args []string) (_ controlplane.Config, err error) {
		if len(args) > 0 {
			return c, fmt.Errorf("unexpected argument %q; a command comes before its flags", args[0])
		}
		c.EtcdQuota = quota.Value()
		c.Log, err = controlplane.SetUpLogging(level, *format)
		return c, errors.Join(err, c.Validate())
	}
}
