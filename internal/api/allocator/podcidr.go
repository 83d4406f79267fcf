package allocator

import (
	"fmt"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// PodRanges says how the cluster's pod addresses are split among nodes.
type PodRanges struct {
	Cluster netip.Prefix
	// NodeBits is the prefix length of one node's range.
	NodeBits int
}

// PodCIDR gives a valid node the lowest free range, or checks that the ranges it names overlap no other node's.
// stored holds every stored Node. An exhausted range gives an error of type field.ErrorTypeInternal.
func PodCIDR(node *v1.Node, ranges PodRanges, stored []*v1.Node) (errs field.ErrorList) {
	at := field.NewPath("spec", "podCIDRs")
	var taken []netip.Prefix
	var holders []string
	for _, other := range stored {
		for _, text := range other.Spec.PodCIDRs {
			if prefix, err := netip.ParsePrefix(text); err == nil && other.Name != node.Name {
				taken = append(taken, prefix)
				holders = append(holders, other.Name)
			}
		}
	}
	for i, text := range node.Spec.PodCIDRs {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			errs = append(errs, field.Invalid(at.Index(i), text, "must be a range, such as 10.9.8.0/24"))
		} else if conflict := slices.IndexFunc(taken, prefix.Overlaps); conflict >= 0 {
			detail := fmt.Sprintf("overlaps %s of node %s; choose another, or leave it out to get a free one", taken[conflict], holders[conflict])
			errs = append(errs, field.Invalid(at.Index(i), text, detail))
		}
	}
	if len(node.Spec.PodCIDRs) > 0 {
		return errs
	}
	base := ranges.Cluster.Masked().Addr()
	if spare := ranges.NodeBits - ranges.Cluster.Bits(); spare >= 0 && ranges.NodeBits <= base.BitLen() {
		for i := range 1 << min(spare, 16) {
			candidate := netip.PrefixFrom(offset(base, i, base.BitLen()-ranges.NodeBits), ranges.NodeBits)
			if !slices.ContainsFunc(taken, candidate.Overlaps) {
				node.Spec.PodCIDR = candidate.String()
				node.Spec.PodCIDRs = []string{candidate.String()}
				return nil
			}
		}
	}
	return field.ErrorList{field.InternalError(at, fmt.Errorf("no /%d of %s is free; delete a node or widen the range", ranges.NodeBits, ranges.Cluster))}
}
