// Package localpath is what the control plane and the nodes agree on about the volumes that Berth makes.
//
// The control plane creates the PersistentVolume, and the node makes and removes its folder. The node
// reports each in FolderAnnotation, which is all that it may write.
package localpath

import (
	"crypto/sha256"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// Class is the StorageClass that a cluster starts with.
	Class = "local-path"
	// Provisioner is that of a StorageClass, and also the driver in a volume's source.
	Provisioner = "io.berth.local-path"
	// NamePrefix goes before the UID of the claim that a volume was made for.
	NamePrefix = "pvc-"
	// NodeLabel lets a node select the volumes that it stores.
	NodeLabel = "io.berth.node"
	// SelectedNodeAnnotation on a claim is Kubernetes' own, and says where its volume is to be made.
	SelectedNodeAnnotation = "volume.kubernetes.io/selected-node"
	// FolderAnnotation holds a Folder.
	FolderAnnotation = "io.berth.folder"
	// TrashAnnotation with "false" has a claim's data removed at once. The volume gets it from its claim.
	TrashAnnotation = "io.berth.trash"
)

// Folder is what a node has done about a volume's folder.
type Folder string

const (
	// FolderPending is the only state in which a node makes an empty folder.
	FolderPending Folder = ""
	FolderCreated Folder = "created"
	FolderDeleted Folder = "deleted"
)

// FolderOf returns what the node has last reported.
func FolderOf(volume *v1.PersistentVolume) Folder {
	return Folder(volume.Annotations[FolderAnnotation])
}

// WithFolder returns a copy.
func WithFolder(volume *v1.PersistentVolume, folder Folder) *v1.PersistentVolume {
	volume = volume.DeepCopy()
	metav1.SetMetaDataAnnotation(&volume.ObjectMeta, FolderAnnotation, string(folder))
	return volume
}

// IsName reports whether a volume can have the name, which is also that of its folder.
func IsName(name string) bool {
	return strings.HasPrefix(name, NamePrefix) && len(validation.IsDNS1123Label(name)) == 0
}

// LocalUIDPrefix begins the UID of each claim that a node keeps itself, and of none that an API server has.
const LocalUIDPrefix = "local-"

// IsLocal reports whether a volume's name is that for such a claim.
func IsLocal(name string) bool { return strings.HasPrefix(name, NamePrefix+LocalUIDPrefix) }

// Place makes a volume one that a node stores. It goes by the node's name, as a node can change its own labels.
func Place(volume *v1.PersistentVolume, node string) {
	metav1.SetMetaDataLabel(&volume.ObjectMeta, NodeLabel, LabelValue(node))
	volume.Spec.CSI = &v1.CSIPersistentVolumeSource{Driver: Provisioner, VolumeHandle: volume.Name}
	byName := v1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{node}}
	volume.Spec.NodeAffinity = &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{
		NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchFields: []v1.NodeSelectorRequirement{byName}}},
	}}
}

// NodeOf returns the node of a volume that is as Place leaves it.
func NodeOf(volume *v1.PersistentVolume) (node string, isLocalPath bool) {
	source, affinity := volume.Spec.CSI, volume.Spec.NodeAffinity
	if source == nil || source.Driver != Provisioner || source.VolumeHandle != volume.Name || !IsName(volume.Name) {
		return "", false
	}
	if affinity == nil || affinity.Required == nil || len(affinity.Required.NodeSelectorTerms) != 1 {
		return "", false
	}
	for _, field := range affinity.Required.NodeSelectorTerms[0].MatchFields {
		if field.Key == metav1.ObjectNameField && field.Operator == v1.NodeSelectorOpIn && len(field.Values) == 1 {
			return field.Values[0], true
		}
	}
	return "", false
}

// LabelValue is that of NodeLabel. A node's name can be longer than a label's value, and none has a "_".
func LabelValue(node string) string {
	if len(node) <= validation.LabelValueMaxLength {
		return node
	}
	return fmt.Sprintf("%.30s_%.16x", node, sha256.Sum256([]byte(node)))
}

// AwaitsDeletion reports whether a volume's claim is gone, and its data is to go too.
func AwaitsDeletion(volume *v1.PersistentVolume) bool {
	// Between an administrator's new claimRef and the next phase, the reference has no UID.
	claimed := volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID != ""
	return claimed && volume.Status.Phase == v1.VolumeReleased && volume.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimDelete
}
