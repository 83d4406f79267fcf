package wireguard

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/routes"
)

var errNoKernelSupport = errors.New("the kernel has no WireGuard; use Linux 5.6 or later with the module wireguard, or switch the control plane's --wireguard off")

// ensureLink returns the link, up and with its key.
func (m *Mesh) ensureLink(p plan) (netlink.Link, error) {
	link, err := netlink.LinkByName(LinkName)
	if err != nil {
		link = &netlink.Wireguard{LinkAttrs: netlink.LinkAttrs{Name: LinkName, TxQLen: -1}}
		err = netlink.LinkAdd(link)
	}
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil, errNoKernelSupport
	}
	if err != nil {
		return nil, fmt.Errorf("adding the link %s: %w", LinkName, err)
	}
	if m.key == (wgtypes.Key{}) {
		key, err := loadOrCreateKey(m.keyPath, p.Self.Name)
		if err != nil {
			return nil, err
		}
		m.key = key
	}
	// The kernel changes nothing for a key and a port that the link has.
	err = configure(wgtypes.Config{PrivateKey: &m.key, ListenPort: new(int(p.Port))})
	if mtu := MTU(p.Self.Address); err == nil && link.Attrs().MTU != mtu {
		err = netlink.LinkSetMTU(link, mtu)
	}
	if err == nil {
		// WireGuard checks each sender itself. The strict filter would look up the way back without the firewall's mark.
		err = os.WriteFile("/proc/sys/net/ipv4/conf/"+LinkName+"/rp_filter", []byte("2"), 0)
	}
	if err == nil {
		err = netlink.LinkSetUp(link)
	}
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, fmt.Errorf("another program holds UDP port %d; stop that, or choose another --wireguard-port", p.Port)
	}
	if err != nil {
		return nil, fmt.Errorf("setting up the link %s: %w", LinkName, err)
	}
	return link, nil
}

// syncAddresses returns the one from which the machine is to call the other nodes' addresses.
func syncAddresses(link netlink.Link, p plan) (source netip.Addr, err error) {
	all, err := netlink.AddrList(nil, netlink.FAMILY_V4)
	if err != nil {
		return source, fmt.Errorf("listing the machine's addresses: %w", err)
	}
	var present []netip.Addr
	onMachine := false
	for _, entry := range all {
		address, _ := netip.AddrFromSlice(entry.IP.To4())
		if entry.LinkIndex == link.Attrs().Index {
			present = append(present, address)
		} else if address == p.Self.Address {
			onMachine = true
		}
	}
	// Masquerading takes the first.
	wanted := []netip.Addr{routes.TunnelEnd(p.Self.Range)}
	if !onMachine && p.FixedAddress && p.isOutside(p.Self.Address) {
		// What comes through WireGuard has passed no NAT that would translate this address.
		wanted, onMachine = append(wanted, p.Self.Address), true
	}
	source = wanted[0]
	if onMachine && !p.sharesAddress && p.isOutside(p.Self.Address) {
		source = p.Self.Address
	}
	if slices.Equal(present, wanted) {
		return source, nil
	}
	for _, address := range present {
		err = errors.Join(err, netlink.AddrDel(link, &netlink.Addr{IPNet: routes.IPNet(firewall.Only(address))}))
	}
	for _, address := range wanted {
		err = errors.Join(err, netlink.AddrAdd(link, &netlink.Addr{IPNet: routes.IPNet(firewall.Only(address))}))
	}
	if err != nil {
		return source, fmt.Errorf("giving the link %s its addresses: %w", LinkName, err)
	}
	return source, nil
}

// withKernel has a socket only for the time of a call.
func withKernel(call func(*wgctrl.Client) error) error {
	client, err := wgctrl.New()
	if err == nil {
		err = errors.Join(call(client), client.Close())
	}
	if err != nil {
		return fmt.Errorf("calling the kernel's WireGuard: %w", err)
	}
	return nil
}

func configure(config wgtypes.Config) error {
	return withKernel(func(client *wgctrl.Client) error { return client.ConfigureDevice(LinkName, config) })
}

func readDevice() (device *wgtypes.Device, err error) {
	err = withKernel(func(client *wgctrl.Client) (err error) {
		device, err = client.Device(LinkName)
		return err //nolint:wrapcheck // withKernel says what was being done.
	})
	return device, err
}
