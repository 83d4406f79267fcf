package controlplane

import (
	"fmt"
	"net/netip"

	"berth/controlplane/internal/apiserver/registry"
)

// NewPodRange is that of a new cluster, unless Config names another.
const NewPodRange = registry.NewPodRange

// CheckPodRange checks that a range of pods goes with the other settings.
func (c Config) CheckPodRange(pods netip.Prefix) error {
	switch {
	case c.ServiceRange.Overlaps(pods):
		return fmt.Errorf("--service-cluster-ip-range and --cluster-cidr, which is %s, must not overlap", pods)
	case c.NodePrefixLength < pods.Bits() || c.NodePrefixLength > 30:
		return fmt.Errorf("--node-cidr-mask-size must be from %d, the size of --cluster-cidr, to 30", pods.Bits())
	}
	return nil
}
