package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/api/podspec"
)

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
		hosts = "# Kubernetes-managed hosts file (host network).\n" + hosts
	} else {
		hosts = podHosts(strings.TrimLeft(run.FQDN()+"\t"+podspec.Hostname(run.Pod), "\t"), run.PodIPs)
	}
	node, resolverErr := run.Resolver.Read(run.Pod.Spec.HostNetwork)
	if err := errors.Join(err, resolverErr); err != nil {
		return nil, err
	}
	err = errors.Join(
		writeInPlace(f.path("hosts"), hosts+aliasLines(run.Pod.Spec.HostAliases)),
		writeInPlace(f.path("hostname"), hostname+"\n"),
		f.writeResolvConf(run.Pod, resolverSources{Node: node.String(), Domain: run.Cluster.Domain, NameServers: run.Cluster.NameServers}),
	)
	if err != nil {
		return nil, err
	}
	readOnly := run.Container.SecurityContext != nil && ptr.Deref(run.Container.SecurityContext.ReadOnlyRootFilesystem, false)
	var mounts []Mount
	for _, name := range []string{"hosts", "hostname", resolvConfName} {
		mounts = append(mounts, Mount{Source: f.path(name), Target: "/etc/" + name, ReadOnly: readOnly})
	}
	return mounts, nil
}

// writeInPlace keeps the inode, which the pod's running containers have mounted. They never find the file empty on the way.
func writeInPlace(path, content string) error {
	if info, err := os.Stat(path); err == nil && info.Size() == int64(len(content)) {
		if current, err := os.ReadFile(path); err == nil && string(current) == content {
			return nil
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err == nil {
		_, err = file.WriteString(content)
		err = errors.Join(err, file.Truncate(int64(len(content))), file.Chmod(0o644), file.Close())
	}
	if err != nil {
		return fmt.Errorf("writing the pod's %s: %w", filepath.Base(path), err)
	}
	return nil
}

func readIfPresent(path string) (string, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(content), err
}

// podHosts begins with the kubelet's line, by which programs know a file that they need not write.
func podHosts(names string, ips []string) string {
	hosts := "# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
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
