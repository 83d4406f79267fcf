package openapi

import (
	"testing"

	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"berth/internal/api/catalog"
	"berth/internal/api/cluster"
)

func TestEveryBuiltInResourceHasAGeneratedSchema(t *testing.T) {
	generated := GetOpenAPIDefinitions(func(string) spec.Ref { return spec.Ref{} })
	for _, resource := range cluster.NewCatalog().Snapshot().Resources() {
		objects := []catalog.Object{resource.New()}
		for _, version := range resource.OtherVersions {
			objects = append(objects, version.New())
		}
		for _, object := range objects {
			if _, found := generated[util.GetCanonicalTypeName(object)]; !found {
				t.Errorf("%T has no schema; run make openapi", object)
			}
		}
	}
}
