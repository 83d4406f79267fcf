package manifest

import "fmt"

// Limits on one file or URL body. docs/limits.md states them.
const (
	MaxBytes     = 4 << 20
	MaxPods      = 1000
	MaxResources = 1000
	maxValues    = 200_000
	// maxTextBytes is more than a file without aliases can hold.
	maxTextBytes = 2 * MaxBytes
	maxItems     = 10_000
)

// ErrTooLarge is the error for input past MaxBytes.
var ErrTooLarge = fmt.Errorf("larger than the limit of %d MiB; split it", MaxBytes>>20)

// Load is how much some manifests hold together.
type Load struct{ pods, resources, values, bytes int }

// Load is that of one manifest.
func (o Objects) Load() Load { return Load{len(o.Pods), len(o.Resources), o.Size.Values, o.Size.Bytes} }

// Plus adds a manifest's load.
func (l Load) Plus(other Load) Load {
	return Load{l.pods + other.pods, l.resources + other.resources, l.values + other.values, l.bytes + other.bytes}
}

// Minus undoes Plus.
func (l Load) Minus(other Load) Load {
	return l.Plus(Load{-other.pods, -other.resources, -other.values, -other.bytes})
}

// Check allows a directory twice what one manifest may hold. Its error is about the manifest that was added last.
func (l Load) Check() error {
	var limit string
	switch {
	case l.pods > 2*MaxPods:
		limit = fmt.Sprintf("%d pods", 2*MaxPods)
	case l.resources > 2*MaxResources:
		limit = fmt.Sprintf("%d workloads, Services and claims", 2*MaxResources)
	case l.values > 2*maxValues:
		limit = fmt.Sprintf("%d values", 2*maxValues)
	case l.bytes > 2*maxTextBytes:
		limit = fmt.Sprintf("%d MiB of text", 2*maxTextBytes>>20)
	default:
		return nil
	}
	return fmt.Errorf("would take the directory past its limit of %s; remove some from this file or another", limit)
}
