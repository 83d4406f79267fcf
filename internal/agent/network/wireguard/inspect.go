package wireguard

import (
	"time"

	"github.com/vishvananda/netlink"
)

// HasLink reports whether the kernel has the link.
func HasLink() bool {
	_, err := netlink.LinkByName(LinkName)
	return err == nil
}

// Report is the state of the link. It holds no key.
type Report struct {
	Port, Peers int
	// Silent has the ranges of each peer without a session.
	Silent [][]string
}

// Inspect asks the kernel.
func Inspect() (Report, error) {
	device, err := readDevice()
	if err != nil {
		return Report{}, err
	}
	report := Report{Port: device.ListenPort, Peers: len(device.Peers)}
	for _, peer := range device.Peers {
		if time.Since(peer.LastHandshakeTime) < silentAfter {
			continue
		}
		var ranges []string
		for _, allowed := range peer.AllowedIPs {
			ranges = append(ranges, allowed.String())
		}
		report.Silent = append(report.Silent, ranges)
	}
	return report, nil
}
