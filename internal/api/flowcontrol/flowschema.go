package flowcontrol

import (
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

type flowSchema = *flowcontrolv1.FlowSchema

// FlowSchemas returns the catalogue entry.
func FlowSchemas() catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: flowcontrolv1.SchemeGroupVersion.WithResource("flowschemas"),
		Kind:                 "FlowSchema",
		UnconditionalUpdate:  true,
	}, &flowcontrolv1.FlowSchema{}, &flowcontrolv1.FlowSchemaList{}, catalog.Rules[flowSchema]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default:      func(schema flowSchema) { apifield.Fill(&schema.Spec.MatchingPrecedence, 1000) },
		PrepareCreate: func(schema flowSchema) {
			schema.Status = flowcontrolv1.FlowSchemaStatus{}
			schema.Generation = 1
		},
		PrepareUpdate: func(schema, old flowSchema) {
			schema.Status = old.Status
			catalog.NextGeneration(schema, old, apifield.Equal(schema.Spec, old.Spec))
		},
		Validate: validateSchema,
		PrepareStatus: func(schema, old flowSchema) {
			schema.Spec = old.Spec
			metav1.ResetObjectMetaForStatus(schema, old)
		},
		ValidateStatus: func(c *apifield.Checker, schema, _ flowSchema) {
			validateConditionTypes(c, apifield.Strings(schema.Status.Conditions, func(condition flowcontrolv1.FlowSchemaCondition) string { return string(condition.Type) }))
		},
		Columns: []columns.Column[flowSchema]{
			columns.Name[flowSchema](),
			columns.Text("PriorityLevel", "The level of the requests that match.", func(schema flowSchema) string { return schema.Spec.PriorityLevelConfiguration.Name }),
			columns.Count("MatchingPrecedence", "Of the schemas that match, the one with the lowest is used.",
				func(schema flowSchema) int32 { return schema.Spec.MatchingPrecedence }).DeclaredString(),
			columns.Text("DistinguisherMethod", "What divides the requests into flows.", distinguisherCell),
			columns.Age[flowSchema](),
			columns.Text("MissingPL", "Whether the priority level does not exist.", danglingCell),
		},
	})
}

func distinguisherCell(schema flowSchema) string {
	if schema.Spec.DistinguisherMethod == nil {
		return columns.None
	}
	return string(schema.Spec.DistinguisherMethod.Type)
}

func danglingCell(schema flowSchema) string {
	for _, condition := range schema.Status.Conditions {
		if condition.Type == flowcontrolv1.FlowSchemaConditionDangling {
			return string(condition.Status)
		}
	}
	return "?"
}

func validateSchema(c *apifield.Checker, schema flowSchema) {
	spec, at := schema.Spec, field.NewPath("spec")
	lowest := int32(2)
	if schema.Name == flowcontrolv1.FlowSchemaNameExempt {
		lowest = 1
	}
	apifield.InvalidIf(c, spec.MatchingPrecedence < lowest || spec.MatchingPrecedence > flowcontrolv1.FlowSchemaMaxMatchingPrecedence,
		at.Child("matchingPrecedence"), spec.MatchingPrecedence, "must be from 2 to 10000; 1 is for the schema exempt")
	if method := spec.DistinguisherMethod; method != nil {
		apifield.OneOf(c, at.Child("distinguisherMethod", "type"), method.Type, flowcontrolv1.FlowDistinguisherMethodByNamespaceType, flowcontrolv1.FlowDistinguisherMethodByUserType)
	}
	c.Named(at.Child("priorityLevelConfiguration", "name"), spec.PriorityLevelConfiguration.Name, validation.IsDNS1123Subdomain)
	for i, rule := range spec.Rules {
		validateRule(c, at.Child("rules").Index(i), rule)
	}
	if fixed, isMandatory := mandatorySchema(schema.Name); isMandatory {
		apifield.InvalidIf(c, !apifield.Equal(spec, fixed), at, schema.Name, "is a mandatory schema, whose spec cannot be changed")
	}
}

func validateConditionTypes(c *apifield.Checker, types []string) {
	seen := sets.New[string]()
	for i, name := range types {
		at := field.NewPath("status", "conditions").Index(i).Child("type")
		c.Unique(at, name, seen)
		c.Require(at, name)
	}
}
