package apiclient

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
)

// ErrServerAnswers is why a node stays with its server.
var ErrServerAnswers = errors.New("the node's server still answers")

// Reconnect closes the connections, as one from an address that the node has lost would only time out.
func (c *Client) Reconnect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.choice != nil {
		c.choice.moveTo(c.choice.current().host)
	}
}

// ServerAddresses are the IPv4 addresses of all known servers, in order. A name that does not resolve has none.
func (c *Client) ServerAddresses(ctx context.Context) (addresses []netip.Addr) {
	conn, err := c.connect()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for _, host := range append(conn.failover.hosts(), conn.failover.current().host) {
		found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip4", (&url.URL{Host: host}).Hostname())
		for _, address := range found {
			addresses = append(addresses, address.Unmap())
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

// ServerPorts are those of all known servers. Behind a load balancer, they need not be the servers' own.
func (c *Client) ServerPorts() (ports []uint16) {
	conn, err := c.connect()
	if err != nil {
		return nil
	}
	for _, host := range conn.failover.hosts() {
		// The URL has been parsed before.
		port, _ := strconv.ParseUint(cmp.Or((&url.URL{Host: host}).Port(), "443"), 10, 16)
		ports = append(ports, uint16(port))
	}
	return ports
}

// Recall takes a control plane's word that it has new URLs. The node follows only if it has lost its server,
// so a copy of the control plane's machine cannot take the nodes from the original.
func (c *Client) Recall(urls []string) error {
	conn, err := c.connect()
	if err != nil {
		return err
	}
	f := conn.failover
	via := f.current()
	cause := f.probe(via.host)
	if cause == nil {
		return ErrServerAnswers
	}
	host, found := f.firstReady(hostsOf(urls))
	if !found {
		return errors.New("the node reaches none of these servers")
	}
	c.servers.replace(urls)
	f.move(via, host, cause)
	return nil
}

// loopback is where the only server would be found if it is on this machine, and that has lost the address in the kubeconfig.
// Its certificate tells whether it is the same server.
func (f *failover) loopback(via *route) (host string, plausible bool) {
	server, err := netip.ParseAddrPort(via.host)
	if err != nil || server.Addr().IsLoopback() || !f.servers.ofBerth() || len(f.hosts()) > 1 {
		return "", false
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), server.Port()).String(), true
}

// checkLoopback stays with a server that answers, as the one on loopback may be a restored copy.
func (f *failover) checkLoopback(via *route, loopback string) {
	if f.probe(loopback) != nil || isOwnAddress(netip.MustParseAddrPort(via.host).Addr()) {
		return
	}
	if cause := f.probe(via.host); cause != nil {
		f.move(via, loopback, cause)
	}
}

func isOwnAddress(address netip.Addr) bool {
	// Without the list, loopback is the better guess.
	own, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(own, func(candidate net.Addr) bool {
		network, isIP := candidate.(*net.IPNet)
		return isIP && network.IP.Equal(address.AsSlice())
	})
}
