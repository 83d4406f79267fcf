package firewall

import (
	"encoding/binary"
	"errors"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Generation is a number that each change to any table raises.
func Generation() (generation uint32, err error) {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	const headerBytes = 4
	answers, err := conn.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_GETGEN, Flags: netlink.Request}, Data: make([]byte, headerBytes),
	})
	if err != nil {
		return 0, err
	}
	if len(answers) != 1 || len(answers[0].Data) < headerBytes {
		return 0, errors.New("the kernel did not tell the firewall's generation")
	}
	attributes, err := netlink.NewAttributeDecoder(answers[0].Data[headerBytes:])
	if err != nil {
		return 0, err
	}
	for attributes.ByteOrder = binary.BigEndian; attributes.Next(); {
		if attributes.Type() == unix.NFTA_GEN_ID {
			generation = attributes.Uint32()
		}
	}
	return generation, attributes.Err()
}
