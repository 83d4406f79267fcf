package warnings

import (
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (l *list) classAnnotation(annotations map[string]string) {
	_, annotated := annotations[v1.BetaStorageClassAnnotation]
	l.addIf(annotated, field.NewPath("metadata", "annotations").Key(v1.BetaStorageClassAnnotation), "deprecated; use spec.storageClassName")
}

func (l *list) claim(at *field.Path, spec v1.PersistentVolumeClaimSpec) {
	l.wholeBytes(at.Child("resources", "requests"), spec.Resources.Requests)
	l.wholeBytes(at.Child("resources", "limits"), spec.Resources.Limits)
}

func (l *list) volume(volume *v1.PersistentVolume) {
	at := field.NewPath("spec")
	spec := volume.Spec
	l.classAnnotation(volume.Annotations)
	l.addIf(spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimRecycle, at.Child("persistentVolumeReclaimPolicy"), "Recycle is deprecated; use Retain or Delete")
	l.wholeBytes(at.Child("capacity"), spec.Capacity)
	if spec.NodeAffinity != nil {
		l.nodeSelector(at.Child("nodeAffinity", "required"), spec.NodeAffinity.Required)
	}
}

func (l *list) storageClass(class *storagev1.StorageClass) {
	for i, term := range class.AllowedTopologies {
		for j, expression := range term.MatchLabelExpressions {
			l.nodeLabel(field.NewPath("allowedTopologies").Index(i).Child("matchLabelExpressions").Index(j).Child("key"), expression.Key)
		}
	}
}
