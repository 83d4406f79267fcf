package apps

import (
	"encoding/json"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// ControllerRevisions returns the catalogue entry.
func ControllerRevisions() catalog.Resource {
	type revision = *appsv1.ControllerRevision
	return catalog.Define(catalog.Resource{
		GroupVersionResource: appsv1.SchemeGroupVersion.WithResource("controllerrevisions"),
		Kind:                 "ControllerRevision",
		Namespaced:           true,
		UnconditionalUpdate:  true,
		RarelyOwner:          true,
	}, &appsv1.ControllerRevision{}, &appsv1.ControllerRevisionList{}, catalog.Rules[revision]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Validate: func(c *apifield.Checker, r revision) {
			apifield.NonNegative(c, field.NewPath("revision"), r.Revision)
			c.RequireIf(decodedData(r) == nil, field.NewPath("data"), "must be a JSON object")
		},
		ValidateUpdate: func(c *apifield.Checker, r, old revision) {
			apifield.Immutable(c, field.NewPath("data"), decodedData(r), decodedData(old))
		},
		Columns: []columns.Column[revision]{
			columns.Name[revision](),
			columns.Text("Controller", "The object that this is a revision of.", func(r revision) string {
				owner := metav1.GetControllerOfNoCopy(r)
				if owner == nil {
					return columns.None
				}
				return strings.ToLower(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind().String()) + "/" + owner.Name
			}),
			{
				TableColumnDefinition: metav1.TableColumnDefinition{Name: "Revision", Type: "string", Description: "The revision's place in the history."},
				AddCell:               func(row *metav1.TableRow, r revision, _ time.Time) { row.Cells = append(row.Cells, r.Revision) },
			},
			columns.Age[revision](),
		},
	})
}

// decodedData is nil unless the data is a JSON object. Its bytes cannot be compared, as any patch reorders the keys.
func decodedData(revision *appsv1.ControllerRevision) map[string]any {
	var data map[string]any
	if json.Unmarshal(revision.Data.Raw, &data) != nil {
		return nil
	}
	return data
}
