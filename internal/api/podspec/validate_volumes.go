package podspec

import (
	"path"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

// volumes returns the names of the pod's volumes.
func (c *checker) volumes(at *field.Path, volumes []v1.Volume) sets.Set[string] {
	names := sets.New[string]()
	for i, volume := range volumes {
		at := at.Index(i)
		c.Named(at.Child("name"), volume.Name, validation.IsDNS1123Label)
		c.Unique(at.Child("name"), volume.Name, names)
		c.volumeSource(at, &volume.VolumeSource)
	}
	return names
}

func (c *checker) volumeSource(at *field.Path, source *v1.VolumeSource) {
	exactlyOne(c, at, source)
	if host := source.HostPath; host != nil {
		c.Named(at.Child("hostPath", "path"), host.Path, withoutBacksteps)
		c.Optional(at.Child("hostPath", "path"), host.Path, c.byNode(isAbsolute))
		apifield.OneOfIfSet(c, at.Child("hostPath", "type"), host.Type, v1.HostPathUnset, v1.HostPathDirectoryOrCreate, v1.HostPathDirectory,
			v1.HostPathFileOrCreate, v1.HostPathFile, v1.HostPathSocket, v1.HostPathCharDev, v1.HostPathBlockDev)
	}
	if dir := source.EmptyDir; dir != nil && dir.SizeLimit != nil && dir.SizeLimit.Sign() < 0 {
		apifield.Invalid(c, at.Child("emptyDir", "sizeLimit"), dir.SizeLimit.String(), "must be greater than or equal to 0")
	}
	if image := source.Image; image != nil {
		if c.onNode {
			c.Named(at.Child("image", "reference"), image.Reference, isImageReference)
		}
		apifield.OneOf(c, at.Child("image", "pullPolicy"), image.PullPolicy, v1.PullAlways, v1.PullIfNotPresent, v1.PullNever)
	}
	if secret := source.Secret; secret != nil {
		c.Require(at.Child("secret", "secretName"), secret.SecretName)
		c.fileMode(at.Child("secret", "defaultMode"), secret.DefaultMode)
		c.keyItems(at.Child("secret", "items"), secret.Items)
	}
	if configMap := source.ConfigMap; configMap != nil {
		c.Require(at.Child("configMap", "name"), configMap.Name)
		c.fileMode(at.Child("configMap", "defaultMode"), configMap.DefaultMode)
		c.keyItems(at.Child("configMap", "items"), configMap.Items)
	}
	if downward := source.DownwardAPI; downward != nil {
		c.fileMode(at.Child("downwardAPI", "defaultMode"), downward.DefaultMode)
		c.downwardItems(at.Child("downwardAPI", "items"), downward.Items)
	}
	if projected := source.Projected; projected != nil {
		c.fileMode(at.Child("projected", "defaultMode"), projected.DefaultMode)
		for i, projection := range projected.Sources {
			c.projection(at.Child("projected", "sources").Index(i), projection)
		}
	}
}

func (c *checker) projection(at *field.Path, projection v1.VolumeProjection) {
	if projection != (v1.VolumeProjection{}) {
		exactlyOne(c, at, &projection)
	}
	if secret := projection.Secret; secret != nil {
		c.Require(at.Child("secret", "name"), secret.Name)
		c.keyItems(at.Child("secret", "items"), secret.Items)
	}
	if configMap := projection.ConfigMap; configMap != nil {
		c.Require(at.Child("configMap", "name"), configMap.Name)
		c.keyItems(at.Child("configMap", "items"), configMap.Items)
	}
	if projection.DownwardAPI != nil {
		c.downwardItems(at.Child("downwardAPI", "items"), projection.DownwardAPI.Items)
	}
}

func (c *checker) keyItems(at *field.Path, items []v1.KeyToPath) {
	for i, item := range items {
		at := at.Index(i)
		c.Require(at.Child("key"), item.Key)
		c.Named(at.Child("path"), item.Path, c.isProjectedPath)
		c.fileMode(at.Child("mode"), item.Mode)
	}
}

func (c *checker) downwardItems(at *field.Path, items []v1.DownwardAPIVolumeFile) {
	for i, item := range items {
		at := at.Index(i)
		c.Named(at.Child("path"), item.Path, c.isProjectedPath)
		c.fileMode(at.Child("mode"), item.Mode)
		if (item.FieldRef == nil) == (item.ResourceFieldRef == nil) {
			c.Add(field.Required(at, "must specify one of: fieldRef, resourceFieldRef"))
		}
		c.fieldRef(at.Child("fieldRef"), item.FieldRef, "metadata.labels", "metadata.annotations")
		c.resourceRef(at.Child("resourceFieldRef"), item.ResourceFieldRef)
		if item.ResourceFieldRef != nil {
			c.Require(at.Child("resourceFieldRef", "containerName"), item.ResourceFieldRef.ContainerName)
		}
	}
}

func (c *checker) fileMode(at *field.Path, mode *int32) {
	if mode != nil && (*mode < 0 || *mode > 0o777) {
		apifield.Invalid(c, at, *mode, "must be between 0 and 0777; an octal number needs its leading 0")
	}
}

func isAbsolute(value string) []string {
	if !path.IsAbs(value) {
		return []string{"must be an absolute path"}
	}
	return nil
}

func (c *checker) isProjectedPath(value string) []string {
	if strings.HasPrefix(value, "..") || c.onNode && (strings.HasPrefix(path.Clean(value), "..") || path.Clean(value) == ".") {
		return []string{"must name a file, and must not start with '..'"}
	}
	return descendingPath(value)
}
