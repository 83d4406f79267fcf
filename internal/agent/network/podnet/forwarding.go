package podnet

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"

	"berth/internal/agent/network/firewall"
	"berth/internal/statefile"
)

const forwardingSwitch = "/proc/sys/net/ipv4/ip_forward"

// switchedOnFile exists if the machine forwarded nothing until Berth needed it to.
func (n *Network) switchedOnFile() statefile.File[bool] {
	return statefile.File[bool]{Path: filepath.Join(n.options.RunDir, "forwarding.json")}
}

func (n *Network) switchedOn() bool {
	_, err := os.Stat(n.switchedOnFile().Path)
	return err == nil
}

func forwardingIsOff() bool {
	value, _ := os.ReadFile(forwardingSwitch)
	return bytes.HasPrefix(value, []byte("0"))
}

func setForwarding(value string) error {
	if err := os.WriteFile(forwardingSwitch, []byte(value), 0); err != nil {
		return fmt.Errorf("setting net.ipv4.ip_forward: %w", err)
	}
	return nil
}

// switchForwardingBack leaves it on if another engine, or anybody with a rule in FORWARD, has come to rely on it.
func (n *Network) switchForwardingBack(forward []string) error {
	if !n.switchedOn() {
		return nil
	}
	links, err := listMachineLinks()
	if err != nil {
		return err
	}
	hasRules := slices.ContainsFunc(forward, func(rule string) bool { return !isOwnRule(rule) })
	hasGuests := slices.ContainsFunc(links, func(link machineLink) bool { return link.bridge && !link.outward })
	if !hasRules && !hasGuests {
		if err := setForwarding("0"); err != nil {
			return err
		}
	}
	return n.switchedOnFile().Remove()
}

// listMachineLinks leaves out the ports of bridges and bonds, which route nothing themselves, and names that a rule could misread.
func listMachineLinks() (links []machineLink, err error) {
	all, err := netlink.LinkList()
	if err != nil {
		return nil, fmt.Errorf("listing the links: %w", err)
	}
	kinds, outward := map[int]string{}, map[int]bool{}
	for _, link := range all {
		kinds[link.Attrs().Index] = link.Type()
		if link.Type() != "veth" && link.Type() != "tuntap" {
			outward[link.Attrs().MasterIndex] = true
		}
	}
	for _, link := range all {
		name := link.Attrs().Name
		master := kinds[link.Attrs().MasterIndex]
		if name != "lo" && !isPodsOrBerths(name) && master != "bridge" && master != "bond" && firewall.IsPlainLink(name) {
			links = append(links, machineLink{name: name, bridge: link.Type() == "bridge", outward: outward[link.Attrs().Index]})
		}
	}
	return links, nil
}

func isPodsOrBerths(link string) bool {
	return strings.HasPrefix(link, "veth") || strings.HasPrefix(link, "berth")
}
