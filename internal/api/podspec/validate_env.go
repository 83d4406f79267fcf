package podspec

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

func (c *checker) env(at *field.Path, container *v1.Container) {
	for i, variable := range container.Env {
		at := at.Child("env").Index(i)
		// A name is not repeated in the error: NAME=secret in the name field is a common slip.
		if c.Require(at.Child("name"), variable.Name) {
			for _, complaint := range validation.IsRelaxedEnvVarName(variable.Name) {
				c.Add(field.Invalid(at.Child("name"), field.OmitValueType{}, complaint))
			}
		}
		c.ForbidIf(c.onNode && strings.ContainsRune(variable.Value, 0), at.Child("value"), "may not contain a NUL character")
		if variable.ValueFrom != nil {
			c.ForbidIf(variable.Value != "", at.Child("valueFrom"), "may not be set together with value")
			c.envSource(at.Child("valueFrom"), variable.ValueFrom)
		}
	}
	for i, source := range container.EnvFrom {
		at := at.Child("envFrom").Index(i)
		exactlyOne(c, at, &source)
		c.Optional(at.Child("prefix"), source.Prefix, validation.IsRelaxedEnvVarName)
		if source.ConfigMapRef != nil {
			c.Named(at.Child("configMapRef", "name"), source.ConfigMapRef.Name, validation.IsDNS1123Subdomain)
		}
		if source.SecretRef != nil {
			c.Named(at.Child("secretRef", "name"), source.SecretRef.Name, validation.IsDNS1123Subdomain)
		}
	}
}

func (c *checker) envSource(at *field.Path, source *v1.EnvVarSource) {
	exactlyOne(c, at, source)
	c.fieldRef(at.Child("fieldRef"), source.FieldRef,
		"spec.nodeName", "spec.serviceAccountName", "status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs")
	c.resourceRef(at.Child("resourceFieldRef"), source.ResourceFieldRef)
	if ref := source.ConfigMapKeyRef; ref != nil {
		c.keyRef(at.Child("configMapKeyRef"), ref.Name, ref.Key)
	}
	if ref := source.SecretKeyRef; ref != nil {
		c.keyRef(at.Child("secretKeyRef"), ref.Name, ref.Key)
	}
}

func (c *checker) keyRef(at *field.Path, name, key string) {
	c.Named(at.Child("name"), name, validation.IsDNS1123Subdomain)
	c.Named(at.Child("key"), key, validation.IsConfigMapKey)
}

// SplitFieldPath takes apart a path such as metadata.labels['app']. Without a subscript, key is "".
func SplitFieldPath(fieldPath string) (base, key string) {
	if inner, closed := strings.CutSuffix(fieldPath, "']"); closed {
		if base, key, opened := strings.Cut(inner, "['"); opened && key != "" {
			return base, key
		}
	}
	return fieldPath, ""
}

// fieldRef checks a downward API reference. Env and volumes each allow some paths of their own.
func (c *checker) fieldRef(at *field.Path, ref *v1.ObjectFieldSelector, alsoAllowed ...string) {
	if ref == nil {
		return
	}
	apifield.OneOf(c, at.Child("apiVersion"), ref.APIVersion, "v1")
	base, key := SplitFieldPath(ref.FieldPath)
	if key != "" && (base == "metadata.labels" || base == "metadata.annotations") {
		c.Named(at.Child("fieldPath"), strings.ToLower(key), validation.IsQualifiedName)
		return
	}
	allowed := slices.Concat([]string{"metadata.name", "metadata.namespace", "metadata.uid"}, alsoAllowed)
	apifield.OneOf(c, at.Child("fieldPath"), ref.FieldPath, allowed...)
}

func (c *checker) resourceRef(at *field.Path, ref *v1.ResourceFieldSelector) {
	if ref == nil {
		return
	}
	if !strings.HasPrefix(ref.Resource, "limits.hugepages-") && !strings.HasPrefix(ref.Resource, "requests.hugepages-") {
		apifield.OneOf(c, at.Child("resource"), ref.Resource,
			"limits.cpu", "limits.memory", "limits.ephemeral-storage", "requests.cpu", "requests.memory", "requests.ephemeral-storage")
	}
	switch {
	case ref.Divisor.IsZero():
	case strings.HasSuffix(ref.Resource, ".cpu"):
		apifield.OneOf(c, at.Child("divisor"), ref.Divisor.String(), "1m", "1")
	default:
		apifield.OneOf(c, at.Child("divisor"), ref.Divisor.String(), "1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei")
	}
}
