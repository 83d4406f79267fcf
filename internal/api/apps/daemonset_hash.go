package apps

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"berth/internal/api/apifield"
	"berth/internal/api/podspec"
)

// keptHashAnnotation is GENERATION:HASH, on a DaemonSet whose template has gained a default since it was written.
// The template's generation voids it after a change through a server that does not know it.
const keptHashAnnotation = "io.berth.template-hash"

// TemplateHash tells a DaemonSet's current pods from the outdated. It changes only when somebody changes the template.
func TemplateHash(set *appsv1.DaemonSet) string {
	if hash, kept := strings.CutPrefix(set.Annotations[keptHashAnnotation], fmt.Sprint(templateGeneration(set), ":")); kept {
		return hash
	}
	return hashOf(&set.Spec.Template)
}

func hashOf(template *v1.PodTemplateSpec) string {
	hash := fnv.New64a()
	// An API type always encodes.
	_ = json.NewEncoder(hash).Encode(template)
	return rand.SafeEncodeString(fmt.Sprintf("%016x", hash.Sum64()))
}

// keepHash takes a DaemonSet as it is stored, and notes its hash if today's defaults would change that.
func keepHash(set *appsv1.DaemonSet) {
	stored := TemplateHash(set)
	podspec.SetTemplateDefaults(&set.Spec.Template.Spec)
	if TemplateHash(set) != stored {
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, keptHashAnnotation, fmt.Sprint(templateGeneration(set), ":", stored))
	}
}

// inheritHash leaves a client no say in the hash. old is nil on a create.
func inheritHash(set, old *appsv1.DaemonSet) {
	delete(set.Annotations, keptHashAnnotation)
	if old != nil && old.Annotations[keptHashAnnotation] != "" && apifield.Equal(set.Spec.Template, old.Spec.Template) {
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, keptHashAnnotation, old.Annotations[keptHashAnnotation])
	}
}
