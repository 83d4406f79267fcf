package podnet

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/invoke"
	"github.com/containernetworking/cni/pkg/version"
)

const (
	builtInName    = "berth"
	portCapability = "portMappings"
	portmapPlugin  = `{"type": "portmap", "capabilities": {"portMappings": true}}`
)

type config struct {
	// routed is set for the cluster's network, and list for any other. bridged means that it is the built-in bridge.
	routed  *Cluster
	list    *libcni.NetworkConfigList
	bridged bool
	// local means that routed stands for the Local network.
	local bool
}

func newPluginRunner() invoke.Exec {
	return &invoke.DefaultExec{RawExec: &invoke.RawExec{Stderr: io.Discard}, PluginDecoder: version.PluginDecoder{}}
}

func (n *Network) addressDir() string { return filepath.Join(n.options.StateDir, "networks") }

// loadConfig reads the first file of the configuration folder, or falls back to a built-in network.
// It adds the portmap plugin to the user's, and only for a pod that needs it, as each plugin is a process to wait for.
func (n *Network) loadConfig(mapPorts bool) (config, error) {
	files, _, err := n.configFiles()
	if err != nil {
		return config{}, err
	}
	if cluster := n.cluster.Load(); len(files) == 0 && cluster != nil && cluster.Own.IsValid() {
		return config{routed: cluster}, nil
	}
	var list *libcni.NetworkConfigList
	chosen := config{bridged: len(files) == 0}
	if chosen.bridged {
		mapPorts = false
		list, err = n.builtInConfig()
	} else {
		list, err = loadFile(files[0])
		if err != nil {
			err = fmt.Errorf("%s: %w; fix or remove it", files[0], err)
		}
	}
	if err != nil {
		return config{}, err
	}
	var plugins []json.RawMessage
	for _, plugin := range list.Plugins {
		plugins = append(plugins, plugin.Bytes)
		mapPorts = mapPorts && !plugin.Network.Capabilities[portCapability]
	}
	if mapPorts {
		plugins = append(plugins, json.RawMessage(portmapPlugin))
	}
	chosen.list, err = newList(list.Name, list.CNIVersion, plugins...)
	if err != nil {
		return config{}, err
	}
	return chosen, n.findPlugins(chosen.list)
}

func loadFile(path string) (*libcni.NetworkConfigList, error) {
	if filepath.Ext(path) == ".conflist" {
		list, err := libcni.NetworkConfFromFile(path)
		if err != nil {
			return nil, fmt.Errorf("parsing the plugin list: %w", err)
		}
		return list, nil
	}
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the file: %w", err)
	}
	plugin, err := libcni.NetworkPluginConfFromBytes(raw)
	if err != nil {
		return nil, fmt.Errorf("parsing the plugin's configuration: %w", err)
	}
	return newList(plugin.Network.Name, plugin.Network.CNIVersion, raw)
}

// newList builds a list whose Bytes hold all its plugins, so that it can be stored.
func newList(name, cniVersion string, plugins ...json.RawMessage) (*libcni.NetworkConfigList, error) {
	raw, err := json.Marshal(struct {
		Name       string            `json:"name"`
		CNIVersion string            `json:"cniVersion"`
		Plugins    []json.RawMessage `json:"plugins"`
	}{name, cniVersion, plugins})
	if err != nil {
		return nil, fmt.Errorf("encoding the CNI configuration: %w", err)
	}
	list, err := libcni.NetworkConfFromBytes(raw)
	if err != nil {
		return nil, fmt.Errorf("parsing the CNI configuration: %w", err)
	}
	return list, nil
}

// builtInConfig leaves masquerading to the bridge's rules, which are set once and not for each pod.
func (n *Network) builtInConfig() (*libcni.NetworkConfigList, error) {
	dataDir, err := json.Marshal(n.addressDir())
	if err != nil {
		return nil, fmt.Errorf("encoding the folder of addresses: %w", err)
	}
	// 0.4.0 is the newest version that the plugins of every supported distribution speak.
	return newList(builtInName, "0.4.0", fmt.Appendf(nil, `{
		"type": "bridge", "bridge": %q, "isGateway": true, "hairpinMode": true, "mtu": %d,
		"ipam": {"type": "host-local", "ranges": [[{"subnet": %q}]], "routes": [{"dst": "0.0.0.0/0"}], "dataDir": %s}
	}`, BridgeName, n.bridge.mtu(), n.options.PodCIDR, dataDir))
}

func (n *Network) findPlugins(list *libcni.NetworkConfigList) error {
	for _, plugin := range list.Plugins {
		for _, name := range []string{plugin.Network.Type, plugin.Network.IPAM.Type} {
			if _, err := invoke.FindInPath(name, n.options.BinDirs); name != "" && err != nil {
				return fmt.Errorf("the CNI plugin %q is not in %s; install the package containernetworking-plugins, or set --cni-bin-dir",
					name, strings.Join(n.options.BinDirs, ", "))
			}
		}
	}
	return nil
}
