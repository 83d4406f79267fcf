// Package settings reads and checks the agent's flags.
package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/net/http/httpguts"

	"berth/internal/agent/network/podnet"
	"berth/internal/backoff"
	"berth/internal/cli"
	"berth/internal/cli/journal"
	"berth/runtime"
	"berth/runtime/detect"
)

// defaultRoot is the default of --root-dir.
const defaultRoot = "/var/lib/berth"

// Settings are the flags, checked and with the machine's defaults filled in.
type Settings struct {
	imageSettings
	limitSettings
	clusterSettings
	networkSettings
	ingressSettings
	endpointSettings
	Volumes

	CgroupDriver  string
	ManifestPath  string
	FileFrequency time.Duration
	ManifestURL   string
	URLHeader     http.Header
	HTTPFrequency time.Duration
	Root          string
	NodeName      string
	// NameFromHost means that nothing but the host name has told NodeName.
	NameFromHost bool
	NodeIP       netip.Addr
	Runtime      detect.Endpoint
	// RuntimeHandlers are programs by name.
	RuntimeHandlers map[string]string
	PodLogsDir      string
	CgroupRoot      string
	CNIConfDir      string
	CNIBinDirs      []string
	PodCIDR         netip.Prefix
	ResolvConf      string
	BackOff         backoff.Policy
	Resync          time.Duration
	// VolumeStatsPeriod is how often a volume in use is measured.
	VolumeStatsPeriod time.Duration
	headerFlags       []string
	logLevel          slog.Level
	logFormat         string
}

// RootFlag adds --root-dir to a command that needs no other setting.
func RootFlag(flags *pflag.FlagSet, root *string, usage string) {
	flags.StringVar(root, "root-dir", defaultRoot, usage)
	cli.MarkFolders(flags, "root-dir")
}

// Define adds the agent's flags. The function that it returns checks them, once they are parsed.
func Define(flags *pflag.FlagSet) func(args []string) (Settings, error) {
	s := &Settings{}
	s.register(flags)
	return func(args []string) (Settings, error) {
		err := s.check(flags, args)
		return *s, cli.Misuse(err)
	}
}

func (s *Settings) register(flags *pflag.FlagSet) {
	flags.StringVar(&s.ManifestPath, "pod-manifest-path", "/etc/berth/manifests", "directory of manifests, or one file; empty turns this source off")
	flags.DurationVar(&s.FileFrequency, "file-check-frequency", 20*time.Second, "how often the directory is rescanned, as insurance against a lost event")
	flags.StringVar(&s.ManifestURL, "manifest-url", "", "URL of more manifests")
	flags.StringArrayVar(&s.headerFlags, "manifest-url-header", nil, "`Name: value` header to send to the URL; can be repeated")
	flags.DurationVar(&s.HTTPFrequency, "http-check-frequency", 20*time.Second, "how often the URL is polled")
	RootFlag(flags, &s.Root, "folder for the agent's state and the pods' own files")
	s.AddFlags(flags)
	flags.DurationVar(&s.VolumeStatsPeriod, "volume-stats-agg-period", time.Minute, "how often the use of a persistent volume is measured")
	flags.StringVar(&s.NodeName, "hostname-override", "", "the node's name (default: the one that it has had, or else the host name)")
	flags.TextVar(&s.NodeIP, "node-ip", netip.Addr{}, "the node's `address` (default: that of the link with the default route)")
	flags.StringVar(&s.Runtime.Runtime, "runtime", detect.Auto, "auto, containerd or docker")
	flags.StringVar(&s.Runtime.Socket, "container-runtime-endpoint", "", "the runtime's socket, as unix:///PATH or /PATH (default: the usual places)")
	flags.StringToStringVar(&s.RuntimeHandlers, "runtime-handler", nil, "OCI runtimes for a RuntimeClass on containerd, besides runc, crun, youki and nvidia, as `NAME=PROGRAM,...`")
	flags.StringSliceVar(&s.Policy.Devices.Dirs, "cdi-spec-dir", []string{"/etc/cdi", "/var/run/cdi"}, "folders of the CDI files that describe devices; a later one wins")
	flags.StringVar(&s.PodLogsDir, "pod-logs-dir", "/var/log/pods", "folder for the containers' logs")
	flags.StringVar(&s.CgroupRoot, "cgroup-root", "/berth", "cgroup under which pods run")
	flags.StringVar(&s.CgroupDriver, "cgroup-driver", "auto", "auto, cgroupfs or systemd, on containerd; Docker uses its daemon's")
	flags.StringVar(&s.CNIConfDir, "cni-conf-dir", podnet.SharedConfDir, "folder of CNI configurations; if it has none for pods, the built-in network is used")
	flags.StringSliceVar(&s.CNIBinDirs, "cni-bin-dir", []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"}, "folders of CNI plugins")
	flags.TextVar(&s.PodCIDR, "pod-cidr", netip.MustParsePrefix("10.87.0.0/16"), "IPv4 `range` of the built-in bridge")
	flags.StringVar(&s.ResolvConf, "resolv-conf", "/etc/resolv.conf", "resolver file that pods inherit")
	flags.DurationVar(&s.BackOff.Start, "backoff-start", 10*time.Second, "first delay between restarts of a container, and between failed pulls")
	flags.DurationVar(&s.BackOff.Max, "backoff-max", 5*time.Minute, "longest such delay")
	flags.DurationVar(&s.Resync, "sync-frequency", time.Minute, "how often pods, leftovers and firewall rules are checked, as insurance")
	s.endpointSettings.register(flags)
	s.clusterSettings.register(flags)
	s.networkSettings.register(flags)
	s.ingressSettings.register(flags)
	s.imageSettings.register(flags)
	s.limitSettings.register(flags)
	flags.TextVar(&s.logLevel, "log-level", slog.LevelInfo, "`level` of the log: debug, info, warn or error")
	flags.StringVar(&s.logFormat, "logging-format", "text", "text or json")

	cli.MarkFiles(flags, "pod-manifest-path", "resolv-conf")
	cli.MarkFolders(flags, "cni-conf-dir", "cni-bin-dir", "cdi-spec-dir", "pod-logs-dir")
	cli.MarkPairs(flags, "runtime-handler", "=")
	cli.MarkChoices(flags, "runtime", detect.Auto, runtime.Containerd, runtime.Docker)
	cli.MarkChoices(flags, "cgroup-driver", "auto", "cgroupfs", "systemd")
	cli.MarkChoices(flags, "log-level", "debug", "info", "warn", "error")
	cli.MarkChoices(flags, "logging-format", "text", "json")
	cli.MarkPairs(flags, "manifest-url-header", ": ")
	cli.MarkAlias(flags, "pod-manifest-path", "staticPodPath")
	cli.MarkAlias(flags, "manifest-url", "staticPodURL")
	cli.MarkAlias(flags, "manifest-url-header", "staticPodURLHeader")
}

func (s *Settings) check(flags *pflag.FlagSet, args []string) (err error) {
	if len(args) > 0 {
		// The word is not repeated: it is often the secret half of an unquoted header.
		return errors.New("there is an argument that belongs to no flag; put a command first, and quote values that have spaces")
	}
	s.URLHeader, err = parseHeaders(s.headerFlags)
	if err != nil {
		return err
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		if value, isDuration := flags.GetDuration(flag.Name); isDuration == nil && value <= 0 {
			err = fmt.Errorf("--%s must be positive, such as %s", flag.Name, flag.DefValue)
		}
	})
	if err != nil {
		return err
	}
	return s.complete()
}

// complete checks the settings, and fills in those that depend on the machine.
func (s *Settings) complete() (err error) {
	s.Runtime.Socket = strings.TrimPrefix(s.Runtime.Socket, "unix://")
	s.PodCIDR = s.PodCIDR.Masked()
	switch {
	case !slices.Contains([]string{detect.Auto, runtime.Containerd, runtime.Docker}, s.Runtime.Runtime):
		return fmt.Errorf("--runtime is %q; use auto, containerd or docker", s.Runtime.Runtime)
	case !slices.Contains([]string{"auto", "cgroupfs", "systemd"}, s.CgroupDriver):
		return fmt.Errorf("--cgroup-driver is %q; use auto, cgroupfs or systemd", s.CgroupDriver)
	case s.Runtime.Socket != "" && !filepath.IsAbs(s.Runtime.Socket):
		return errors.New("--container-runtime-endpoint must be a socket on this machine, such as unix:///run/containerd/containerd.sock")
	case !s.PodCIDR.Addr().Is4() || s.PodCIDR.Bits() > 30:
		return errors.New("--pod-cidr must be an IPv4 range of at least four addresses, such as 10.87.0.0/16")
	case s.NodeIP.IsUnspecified() || s.NodeIP.IsMulticast():
		return errors.New("--node-ip must be one of this machine's addresses")
	case s.BackOff.Max < s.BackOff.Start:
		return errors.New("--backoff-max must not be shorter than --backoff-start")
	case s.logFormat != "text" && s.logFormat != "json":
		return fmt.Errorf("--logging-format is %q; use text or json", s.logFormat)
	case len(s.systemReserved)+len(s.kubeReserved) > 0 && path.Clean("/"+s.CgroupRoot) == "/":
		return errors.New("reserving resources needs a --cgroup-root that can be limited, such as /berth")
	case slices.ContainsFunc(append([]string{s.PodLogsDir}, s.Policy.Devices.Dirs...), func(dir string) bool { return !filepath.IsAbs(dir) }):
		return errors.New("--pod-logs-dir and --cdi-spec-dir must be absolute paths")
	case slices.Contains(slices.Collect(maps.Values(s.RuntimeHandlers)), ""):
		return errors.New("--runtime-handler needs a program for each name, as in fast=/usr/local/bin/crun")
	case s.Root == "":
		return errors.New("--root-dir must name a folder")
	}
	s.Root, err = filepath.Abs(s.Root)
	if err != nil {
		return fmt.Errorf("resolving --root-dir: %w", err)
	}
	if s.ResolvConf != "" {
		// The helper has another working directory.
		s.ResolvConf, err = filepath.Abs(s.ResolvConf)
	}
	if err != nil {
		return fmt.Errorf("resolving --resolv-conf: %w", err)
	}
	clusterErr := s.clusterSettings.complete(s.Root)
	s.NodeName, s.NameFromHost, err = NodeName(s.NodeName, s.Root, s.Kubeconfig)
	return errors.Join(err, s.imageSettings.complete(s.Root), s.limitSettings.complete(), clusterErr, s.networkSettings.complete(), s.ingressSettings.complete(), s.completeBeside(s.Root))
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for i, line := range lines {
		name, value, separated := strings.Cut(line, ":")
		name = strings.TrimSpace(name)
		value = strings.TrimSpace(value)
		if !separated || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("--manifest-url-header number %d is not valid; write it as 'Name: value', on one line", i+1)
		}
		header.Add(name, value)
	}
	return header, nil
}

// Logger returns the agent's log.
func (s Settings) Logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: s.logLevel}
	if s.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(journal.OrStderr("berth-agent", s.logLevel))
}
