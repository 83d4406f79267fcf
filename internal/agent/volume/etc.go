package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/podenv"
	"berth/internal/api/podspec"
)

// resolvedUpstream lists the servers behind systemd-resolved's stub on 127.0.0.53.
const resolvedUpstream = "/run/systemd/resolve/resolv.conf"

// prepareEtc writes the pod's /etc/hosts, /etc/hostname and /etc/resolv.conf.
func (f Folder) prepareEtc(run Run) ([]Mount, error) {
	hosts := ""
	hostname, err := run.Hostname()
	if run.Pod.Spec.HostNetwork {
		hostname, err = os.Hostname()
		if err != nil {
			return nil, fmt.Errorf("reading the host name: %w", err)
		}
		hosts, err = readIfPresent("/etc/hosts")
	} else {
		hosts = podHosts(strings.TrimLeft(run.FQDN()+"\t"+podspec.Hostname(run.Pod), "\t"), run.PodIPs)
	}
	resolver, resolverErr := nodeResolver(run.ResolvConf, run.Pod.Spec.HostNetwork)
	if err := errors.Join(err, resolverErr); err != nil {
		return nil, err
	}
	readOnly := run.Container.SecurityContext != nil && ptr.Deref(run.Container.SecurityContext.ReadOnlyRootFilesystem, false)
	var mounts []Mount
	for _, file := range []struct{ name, content string }{
		{"hosts", hosts + aliasLines(run.Pod.Spec.HostAliases)},
		{"hostname", hostname + "\n"},
		{"resolv.conf", resolver.inCluster(run.Pod, run.Cluster).forPod(&run.Pod.Spec).String()},
	} {
		if err := writeInPlace(f.path(file.name), file.content); err != nil {
			return nil, err
		}
		mounts = append(mounts, Mount{Source: f.path(file.name), Target: "/etc/" + file.name, ReadOnly: readOnly})
	}
	return mounts, nil
}

// writeInPlace keeps the inode, which the pod's running containers have mounted.
func writeInPlace(path, content string) error {
	if info, err := os.Stat(path); err == nil && info.Size() == int64(len(content)) {
		if current, err := os.ReadFile(path); err == nil && string(current) == content {
			return nil
		}
	}
	return errors.Join(os.WriteFile(path, []byte(content), 0o644), os.Chmod(path, 0o644))
}

func readIfPresent(path string) (string, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(content), err
}

func podHosts(names string, ips []string) string {
	hosts := "# Written by Berth.\n127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
	for _, ip := range ips {
		hosts += ip + "\t" + names + "\n"
	}
	return hosts
}

func aliasLines(aliases []v1.HostAlias) string {
	var lines strings.Builder
	for _, alias := range aliases {
		fmt.Fprintf(&lines, "\n%s\t%s\n", alias.IP, strings.Join(alias.Hostnames, "\t"))
	}
	return lines.String()
}

type resolver struct {
	servers, searches, options []string
}

// nodeResolver reads the node's settings. A pod with its own network cannot reach the node's loopback,
// so it gets the servers behind systemd-resolved's stub in place of loopback ones.
func nodeResolver(path string, hostNetwork bool) (resolver, error) {
	text, err := readIfPresent(path)
	settings := parseResolver(text)
	if err != nil || hostNetwork || !slices.ContainsFunc(settings.servers, isLoopback) {
		return settings, err
	}
	settings.servers = slices.DeleteFunc(settings.servers, isLoopback)
	if len(settings.servers) == 0 {
		text, err = readIfPresent(resolvedUpstream)
		settings.servers = slices.DeleteFunc(parseResolver(text).servers, isLoopback)
	}
	return settings, err
}

func isLoopback(server string) bool {
	address, err := netip.ParseAddr(server)
	return err == nil && address.IsLoopback()
}

func parseResolver(text string) resolver {
	var settings resolver
	for line := range strings.Lines(text) {
		if comment := strings.IndexAny(line, "#;"); comment >= 0 {
			line = line[:comment]
		}
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		switch words[0] {
		case "nameserver":
			settings.servers = append(settings.servers, words[1])
		case "search", "domain":
			settings.searches = slices.DeleteFunc(words[1:], func(domain string) bool { return domain == "." })
		case "options":
			settings.options = append(settings.options, words[1:]...)
		}
	}
	return settings
}

// inCluster applies the policies that ask for cluster DNS. Without that, they leave the node's settings.
func (r resolver) inCluster(pod *v1.Pod, cluster podenv.Cluster) resolver {
	policy := pod.Spec.DNSPolicy
	if wanted := policy == v1.DNSClusterFirstWithHostNet || policy == v1.DNSClusterFirst && !pod.Spec.HostNetwork; !wanted || cluster.Domain == "" {
		return r
	}
	own := []string{pod.Namespace + ".svc." + cluster.Domain, "svc." + cluster.Domain, cluster.Domain}
	settings := resolver{searches: appendNew(own, r.searches), options: []string{"ndots:5"}}
	for _, server := range cluster.NameServers {
		settings.servers = append(settings.servers, server.String())
	}
	return settings
}

// NameServers are those in the node's resolver file. A file that cannot be read has none.
func NameServers(path string) (servers []netip.AddrPort) {
	settings, _ := nodeResolver(path, true)
	for _, server := range settings.servers {
		if address, err := netip.ParseAddr(server); err == nil {
			servers = append(servers, netip.AddrPortFrom(address, 53))
		}
	}
	return servers
}

// forPod applies the policy None, and dnsConfig.
func (r resolver) forPod(spec *v1.PodSpec) resolver {
	if spec.DNSPolicy == v1.DNSNone {
		r = resolver{}
	}
	if config := spec.DNSConfig; config != nil {
		r.servers, r.searches = appendNew(r.servers, config.Nameservers), appendNew(r.searches, config.Searches)
		for _, option := range config.Options {
			r.options = slices.DeleteFunc(r.options, func(old string) bool { return strings.HasPrefix(old+":", option.Name+":") })
			if option.Value != nil {
				option.Name += ":" + *option.Value
			}
			r.options = append(r.options, option.Name)
		}
	}
	r.servers = r.servers[:min(len(r.servers), podspec.MaxNameservers)]
	r.searches = r.searches[:min(len(r.searches), podspec.MaxSearchDomains)]
	return r
}

func appendNew(list, additions []string) []string {
	for _, addition := range additions {
		if !slices.Contains(list, addition) {
			list = append(list, addition)
		}
	}
	return list
}

func (r resolver) String() string {
	var text strings.Builder
	for _, server := range r.servers {
		fmt.Fprintln(&text, "nameserver", server)
	}
	if len(r.searches) > 0 {
		fmt.Fprintln(&text, "search", strings.Join(r.searches, " "))
	}
	if len(r.options) > 0 {
		fmt.Fprintln(&text, "options", strings.Join(r.options, " "))
	}
	return text.String()
}
