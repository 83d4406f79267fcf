package core

import (
	"encoding/json"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// Secrets returns the catalogue entry.
func Secrets() catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("secrets"),
		Kind:                 "Secret",
		Namespaced:           true,
		UnconditionalUpdate:  true,
		Encrypted:            true,
	}, &v1.Secret{}, &v1.SecretList{}, catalog.Rules[*v1.Secret]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default:      defaultSecret,
		Validate:     validateSecret,
		ValidateUpdate: func(c *apifield.Checker, secret, old *v1.Secret) {
			apifield.Immutable(c, field.NewPath("type"), secret.Type, old.Type)
			if ptr.Deref(old.Immutable, false) {
				c.ForbidIf(!ptr.Deref(secret.Immutable, false), field.NewPath("immutable"), immutableDetail)
				c.ForbidIf(!apifield.Equal(secret.Data, old.Data), field.NewPath("data"), immutableDetail)
			}
		},
		Fields: func(secret *v1.Secret) fields.Set { return fields.Set{"type": string(secret.Type)} },
		Columns: []columns.Column[*v1.Secret]{
			columns.Name[*v1.Secret](),
			columns.Text("Type", "What the Secret is for.", func(secret *v1.Secret) string { return string(secret.Type) }),
			columns.Count("Data", "The number of keys.", func(secret *v1.Secret) int32 { return int32(len(secret.Data)) }).DeclaredString(),
			columns.Age[*v1.Secret](),
		},
	})
}

func defaultSecret(secret *v1.Secret) {
	apifield.Fill(&secret.Type, v1.SecretTypeOpaque)
	for key, value := range secret.StringData {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		secret.Data[key] = []byte(value)
	}
	secret.StringData = nil
}

func validateSecret(c *apifield.Checker, secret *v1.Secret) {
	at := field.NewPath("data")
	size := 0
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		size += len(secret.Data[key])
		// The key is not repeated: with a space missing after the colon, it holds the value too.
		for _, complaint := range validation.IsConfigMapKey(key) {
			c.Add(field.Invalid(at, field.OmitValueType{}, complaint))
		}
	}
	c.MaxBytes(at, size, v1.MaxSecretSize)

	lacks := func(key string) bool {
		_, has := secret.Data[key]
		return !has
	}
	needed := "a Secret of type " + string(secret.Type) + " needs it"
	registryLogins := func(key string) {
		c.RequireIf(lacks(key), at.Key(key), needed)
		// The parser's error would quote the value.
		if !lacks(key) && json.Unmarshal(secret.Data[key], &map[string]json.RawMessage{}) != nil {
			c.Add(field.Invalid(at.Key(key), field.OmitValueType{}, "must be a JSON object; kubectl create secret docker-registry makes one"))
		}
	}
	switch secret.Type {
	case v1.SecretTypeServiceAccountToken:
		c.RequireIf(secret.Annotations[v1.ServiceAccountNameKey] == "", field.NewPath("metadata", "annotations").Key(v1.ServiceAccountNameKey), needed)
	case v1.SecretTypeDockercfg:
		registryLogins(v1.DockerConfigKey)
	case v1.SecretTypeDockerConfigJson:
		registryLogins(v1.DockerConfigJsonKey)
	case v1.SecretTypeBasicAuth:
		neither := lacks(v1.BasicAuthUsernameKey) && lacks(v1.BasicAuthPasswordKey)
		c.RequireIf(neither, at.Key(v1.BasicAuthUsernameKey), needed+" or a password")
		c.RequireIf(neither, at.Key(v1.BasicAuthPasswordKey), needed+" or a username")
	case v1.SecretTypeSSHAuth:
		c.RequireIf(len(secret.Data[v1.SSHAuthPrivateKey]) == 0, at.Key(v1.SSHAuthPrivateKey), needed)
	case v1.SecretTypeTLS:
		c.RequireIf(lacks(v1.TLSCertKey), at.Key(v1.TLSCertKey), needed)
		c.RequireIf(lacks(v1.TLSPrivateKeyKey), at.Key(v1.TLSPrivateKeyKey), needed)
	}
}
