package volume

import (
	"net/netip"
	"os"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/host/resolver"
	"berth/internal/agent/podenv"
	"berth/internal/api/podspec"
	"berth/internal/resolvconf"
	"berth/internal/statefile"
)

const resolvConfName = "resolv.conf"

// resolverSources are what a pod's resolv.conf was made from, besides its spec. They are a stored format.
type resolverSources struct {
	// Node is the text of the node's settings.
	Node string `json:"node"`
	// Domain and NameServers are those of the cluster's DNS, if there was any.
	Domain      string       `json:"domain,omitempty"`
	NameServers []netip.Addr `json:"nameServers,omitempty"`
}

func (f Folder) resolverSources() statefile.File[resolverSources] {
	return statefile.File[resolverSources]{Path: f.path("resolver.json")}
}

func (f Folder) writeResolvConf(pod *v1.Pod, sources resolverSources) error {
	if err := writeInPlace(f.path(resolvConfName), sources.resolvConf(pod)); err != nil {
		return err
	}
	return f.resolverSources().Save(sources)
}

// RefreshResolvConf passes a change of the node's settings on to a running pod. It leaves alone a file that the change
// does not concern, which the pod may have edited, and keeps the last servers while the node has none.
// A pod from before the node had Services of its own gets their name server.
func (f Folder) RefreshResolvConf(pod *v1.Pod, file *resolver.File, cluster podenv.Cluster) error {
	node, err := file.Read(pod.Spec.HostNetwork)
	last, found, _ := f.resolverSources().Load()
	joins := found && cluster.Local && !slices.Equal(last.NameServers, cluster.NameServers)
	if err != nil || len(node.Servers) == 0 && !joins {
		return err
	}
	if !found {
		// Without its sources, a file is replaced only if it is there and of no use.
		if !f.hasResolvConfWithoutServers() {
			return nil
		}
		return f.writeResolvConf(pod, resolverSources{Node: node.String()})
	}
	next := last
	if len(node.Servers) > 0 {
		next.Node = node.String()
	}
	if joins {
		next.Domain, next.NameServers = cluster.Domain, cluster.NameServers
	}
	if next.resolvConf(pod) == last.resolvConf(pod) {
		return nil
	}
	return f.writeResolvConf(pod, next)
}

func (f Folder) hasResolvConfWithoutServers() bool {
	text, err := os.ReadFile(f.path(resolvConfName))
	return err == nil && len(resolvconf.Parse(string(text)).Servers) == 0
}

// resolvConf applies the pod's dnsPolicy and dnsConfig. Without cluster DNS, the policies that ask for it leave the node's settings.
func (s resolverSources) resolvConf(pod *v1.Pod) string {
	config := resolvconf.Parse(s.Node)
	policy := pod.Spec.DNSPolicy
	switch asksForCluster := policy == v1.DNSClusterFirstWithHostNet || policy == v1.DNSClusterFirst && !pod.Spec.HostNetwork; {
	case policy == v1.DNSNone:
		config = resolvconf.Config{}
	case asksForCluster && s.Domain != "":
		own := []string{pod.Namespace + ".svc." + s.Domain, "svc." + s.Domain, s.Domain}
		config = resolvconf.Config{Searches: appendNew(own, config.Searches), Options: []string{"ndots:5"}}
		for _, server := range s.NameServers {
			config.Servers = append(config.Servers, server.String())
		}
	}
	if added := pod.Spec.DNSConfig; added != nil {
		config.Servers = appendNew(config.Servers, added.Nameservers)
		config.Searches = appendNew(config.Searches, added.Searches)
		for _, option := range added.Options {
			config.Options = slices.DeleteFunc(config.Options, func(old string) bool { return strings.HasPrefix(old+":", option.Name+":") })
			if option.Value != nil {
				option.Name += ":" + *option.Value
			}
			config.Options = append(config.Options, option.Name)
		}
	}
	config.Servers = config.Servers[:min(len(config.Servers), podspec.MaxNameservers)]
	config.Searches = config.Searches[:min(len(config.Searches), podspec.MaxSearchDomains)]
	return config.String()
}

func appendNew(list, additions []string) []string {
	for _, addition := range additions {
		if !slices.Contains(list, addition) {
			list = append(list, addition)
		}
	}
	return list
}
