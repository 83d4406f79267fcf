package host

import "strconv"

// NAT is a home router on the host's LAN. Nothing gets to the machine behind it but the answers to what that has sent.
type NAT struct {
	router *Node
	// era marks the connections that the router still knows.
	era int
}

// AddNodeBehindNAT makes a machine with a private address, to which the host has no route.
func (h *Host) AddNodeBehindNAT(name, runtime string) (*Node, *NAT) {
	h.T.Helper()
	nat := &NAT{router: h.AddNode(name+"-router", "")}
	node := h.AddNode(name, runtime)
	node.IP = "192.168.77.2"
	node.Run("ip", "link", "del", "eth0")
	nat.router.Shell(`ip link add inner type veth peer name eth0 netns "$1"
		ip address add 192.168.77.1/24 dev inner
		ip link set inner up
		echo 1 >/proc/sys/net/ipv4/ip_forward
		nft 'add table ip router
			add chain ip router out { type nat hook postrouting priority 100; }
			add chain ip router through { type filter hook forward priority 0; policy drop; }
			add rule ip router out oifname eth0 masquerade random'`, strconv.Itoa(node.holder))
	nat.Forget()
	node.Shell(`ip address add "$1/24" dev eth0; ip link set eth0 up; ip route add default via 192.168.77.1`, node.IP)
	return node, nat
}

// Forget has the router drop every packet of the present connections, and tell neither end. New ones work.
func (n *NAT) Forget() {
	n.era++
	n.router.Shell(`nft "flush chain ip router through
		add rule ip router through iifname inner ct state new ct mark set $1
		add rule ip router through ct mark $1 accept"`, strconv.Itoa(n.era))
}
