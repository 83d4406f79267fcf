package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Generation is a number that each change to any table raises.
func Generation() (generation uint32, err error) {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return 0, fmt.Errorf("connecting to netfilter: %w", err)
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	const headerBytes = 4
	answers, err := conn.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_GETGEN, Flags: netlink.Request}, Data: make([]byte, headerBytes),
	})
	if err != nil {
		return 0, fmt.Errorf("asking for the firewall's generation: %w", err)
	}
	if len(answers) != 1 || len(answers[0].Data) < headerBytes {
		return 0, errors.New("the kernel did not tell the firewall's generation")
	}
	attributes, err := netlink.NewAttributeDecoder(answers[0].Data[headerBytes:])
	if err != nil {
		return 0, fmt.Errorf("reading the firewall's generation: %w", err)
	}
	attributes.ByteOrder = binary.BigEndian
	for attributes.Next() {
		if attributes.Type() == unix.NFTA_GEN_ID {
			generation = attributes.Uint32()
		}
	}
	if err := attributes.Err(); err != nil {
		return 0, fmt.Errorf("reading the firewall's generation: %w", err)
	}
	return generation, nil
}
