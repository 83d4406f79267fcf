package podnet

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"
	cni "github.com/containernetworking/cni/pkg/types"
	cnitypes "github.com/containernetworking/cni/pkg/types/100"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// portMapping is CNI's portMappings capability.
type portMapping struct {
	HostPort      int32  `json:"hostPort"`
	ContainerPort int32  `json:"containerPort"`
	Protocol      string `json:"protocol"`
	HostIP        string `json:"hostIP,omitempty"`
}

func portMappings(ports []v1.ContainerPort) (mappings []portMapping) {
	for _, port := range ports {
		mappings = append(mappings, portMapping{port.HostPort, port.ContainerPort, strings.ToLower(string(port.Protocol)), port.HostIP})
	}
	return mappings
}

func (n *Network) addWithPlugins(ctx context.Context, list *libcni.NetworkConfigList, call *libcni.RuntimeConf) (ips []string, err error) {
	result, err := n.cni.AddNetworkList(ctx, list, call)
	if err != nil {
		return nil, fmt.Errorf("CNI network %s: %w", list.Name, err)
	}
	ips, err = addressesIn(result)
	if err != nil {
		return nil, err
	}
	if len(ips) == 0 {
		return nil, fmt.Errorf("CNI network %s gave the pod no address; add an ipam section to it", list.Name)
	}
	return ips, nil
}

func (n *Network) deleteWithPlugins(ctx context.Context, r record, call *libcni.RuntimeConf) error {
	list, err := libcni.NetworkConfFromBytes(r.Config)
	if err != nil {
		return fmt.Errorf("parsing the pod's stored CNI configuration: %w", err)
	}
	if err := n.cni.DelNetworkList(ctx, list, call); err != nil {
		if len(r.IPs) > 0 || ctx.Err() != nil {
			return fmt.Errorf("CNI network %s: %w", list.Name, err)
		}
		// A configuration that could not add often cannot delete either, and must not block its own fixed version.
		n.options.Log.Warn("cannot undo a failed network set-up", "network", list.Name, "error", err)
	}
	return nil
}

// recordFromCache makes up for a lost record from CNI's own cache. It is empty for a pod that the plugins did not attach.
func (n *Network) recordFromCache(uid types.UID, sandboxID string) (r record, err error) {
	cached, err := n.cni.GetCachedAttachments(sandboxID)
	for _, attachment := range cached {
		args := map[string]string{}
		for _, arg := range attachment.CniArgs {
			args[arg[0]] = arg[1]
		}
		if args["K8S_POD_UID"] != string(uid) {
			continue
		}
		r = record{
			Attachment: Attachment{SandboxID: attachment.ContainerID},
			Namespace:  args["K8S_POD_NAMESPACE"],
			Name:       args["K8S_POD_NAME"],
			Config:     attachment.Config,
		}
		ports, err := json.Marshal(attachment.CapabilityArgs[portCapability])
		if err == nil {
			err = json.Unmarshal(ports, &r.Ports)
		}
		if err != nil {
			return r, fmt.Errorf("reading the host ports in CNI's cache: %w", err)
		}
		return r, nil
	}
	if err != nil {
		return r, fmt.Errorf("reading CNI's cache: %w", err)
	}
	return r, nil
}

// addressesOnUsersNetworks goes by CNI's own cache, which also has the pods whose records are lost.
func (n *Network) addressesOnUsersNetworks() (addresses []netip.Addr) {
	// A pod that is missed here cannot use Services, which is better than no rules for any.
	cached, _ := n.cni.GetCachedAttachments("")
	for _, attachment := range cached {
		isPod := slices.ContainsFunc(attachment.CniArgs, func(arg [2]string) bool { return arg[0] == "K8S_POD_UID" })
		list, err := libcni.NetworkConfFromBytes(attachment.Config)
		if err != nil || !isPod || attachment.Network == builtInName {
			continue
		}
		result, err := n.cni.GetNetworkListCachedResult(list, &libcni.RuntimeConf{ContainerID: attachment.ContainerID, IfName: attachment.IfName})
		if err != nil || result == nil {
			continue
		}
		ips, _ := addressesIn(result)
		if address := (record{Attachment: Attachment{IPs: ips}}).address(); address.IsValid() {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func addressesIn(result cni.Result) (ips []string, err error) {
	current, err := cnitypes.NewResultFromResult(result)
	if err != nil {
		return nil, fmt.Errorf("converting the CNI plugins' result: %w", err)
	}
	for _, ip := range current.IPs {
		ips = append(ips, ip.Address.IP.String())
	}
	return ips, nil
}

func (r record) runtimeConf(uid types.UID, netNS string) *libcni.RuntimeConf {
	conf := &libcni.RuntimeConf{
		ContainerID: r.SandboxID,
		NetNS:       netNS,
		IfName:      podLinkName,
		Args: [][2]string{
			{"IgnoreUnknown", "1"}, {"K8S_POD_NAMESPACE", r.Namespace}, {"K8S_POD_NAME", r.Name},
			{"K8S_POD_UID", string(uid)}, {"K8S_POD_INFRA_CONTAINER_ID", r.SandboxID},
		},
	}
	if len(r.Ports) > 0 {
		conf.CapabilityArgs = map[string]any{portCapability: r.Ports}
	}
	return conf
}
