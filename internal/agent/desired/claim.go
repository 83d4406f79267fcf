package desired

import (
	v1 "k8s.io/api/core/v1"
)

// Claim is a PersistentVolumeClaim that one pod may mount, with its volume. It is stored, and never changes once it is made.
type Claim struct {
	Labels map[string]string `json:"labels,omitempty"`
	// AccessModes are those that the claim asks for. Its volume may have more.
	AccessModes []v1.PersistentVolumeAccessMode `json:"accessModes"`
	Volume      *v1.PersistentVolume            `json:"volume"`
}

// revision leaves out the claim's labels, on which no pod depends.
func (c *Claim) revision(name string) Revision {
	digest := newDigest()
	digest.addStrings(name, string(c.Volume.UID), c.Volume.ResourceVersion)
	return digest.revision()
}
