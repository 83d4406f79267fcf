package manifest

import (
	"cmp"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/agent/desired"
	"berth/internal/agent/image/credentials"
	"berth/internal/api/node"
)

func (r *reader) configMap(node *yaml.Node) {
	configMap := &v1.ConfigMap{}
	if !r.decode(node, configMap) {
		return
	}
	errs := slices.Concat(identify(&configMap.ObjectMeta), validateData("data", configMap.Data), validateData("binaryData", configMap.BinaryData))
	for _, key := range slices.Sorted(maps.Keys(configMap.BinaryData)) {
		if _, twice := configMap.Data[key]; twice {
			errs = append(errs, field.Duplicate(field.NewPath("binaryData").Key(key), key))
		}
	}
	if r.accept(configMap, errs) {
		r.objects.ConfigMaps = append(r.objects.ConfigMaps, configMap)
	}
}

func (r *reader) secret(node *yaml.Node) {
	secret := &v1.Secret{}
	if !r.decode(node, secret) {
		return
	}
	errs := slices.Concat(identify(&secret.ObjectMeta), validateData("data", secret.Data), validateData("stringData", secret.StringData))
	if secret.Type == v1.SecretTypeDockerConfigJson || secret.Type == v1.SecretTypeDockercfg {
		if _, err := credentials.FromSecret(desired.FromSecret(secret).Data); err != nil {
			errs = append(errs, field.Invalid(field.NewPath("data"), field.OmitValueType{}, err.Error()))
		}
	}
	if r.accept(secret, errs) {
		r.objects.Secrets = append(r.objects.Secrets, secret)
	}
}

func (r *reader) runtimeClass(written *yaml.Node) {
	class := &nodev1.RuntimeClass{}
	if !r.decode(written, class) {
		return
	}
	class.ObjectMeta = metav1.ObjectMeta{Name: class.Name}
	if !r.accept(class, node.RuntimeClasses().Validate(class)) {
		return
	}
	r.objects.RuntimeClasses = append(r.objects.RuntimeClasses, class)
	if class.Overhead != nil {
		r.objects.Ignored = append(r.objects.Ignored, Ignored{
			Kind: "The overhead of RuntimeClass", Name: class.Name, Reason: "set spec.overhead in its pods", Missed: true, Line: written.Line,
		})
	}
}

// identify reduces metadata to the name and namespace, which is all that a pod can refer to.
func identify(meta *metav1.ObjectMeta) field.ErrorList {
	*meta = metav1.ObjectMeta{Name: meta.Name, Namespace: cmp.Or(meta.Namespace, metav1.NamespaceDefault)}
	return apivalidation.ValidateObjectMeta(meta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
}

func validateData[Value string | []byte](name string, data map[string]Value) (errs field.ErrorList) {
	size := 0
	for _, key := range slices.Sorted(maps.Keys(data)) {
		size += len(data[key])
		// The key is not repeated: with a space missing after the colon, it holds the value too.
		for _, complaint := range validation.IsConfigMapKey(key) {
			errs = append(errs, field.Invalid(field.NewPath(name), field.OmitValueType{}, complaint))
		}
	}
	if size > v1.MaxSecretSize {
		errs = append(errs, field.TooLong(field.NewPath(name), "", v1.MaxSecretSize))
	}
	return errs
}
