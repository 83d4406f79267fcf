package podspec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Findings are the fields of a pod that Berth does not honour or that cannot be meant, each as "path: reason".
type Findings struct {
	// Refusals affect safety or data, or let no container start, so the pod must not run.
	Refusals []string
	Warnings []string
}

// Review finds the fields that a static pod sets and Berth does not honour.
func Review(pod *v1.Pod) Findings { return review(support(), &pod.Spec) }

// ReviewAssigned is Review for a pod of an API server. It also refuses the values that an API accepts and no node can run.
// It leaves all other rules to that server, which may be newer.
func ReviewAssigned(pod *v1.Pod) Findings { return reviewStored(assignedSupport(), pod) }

// ReviewLocal is ReviewAssigned for a pod of a workload in the node's manifests.
func ReviewLocal(pod *v1.Pod) Findings { return reviewStored(supportWith(localDifferences()), pod) }

// ReviewEphemeral finds the fields that an ephemeral container sets and Berth does not honour.
func ReviewEphemeral(container *v1.EphemeralContainer) (findings Findings) {
	findings.walk(assignedSupport(), field.NewPath("spec", "ephemeralContainers").Key(container.Name), reflect.ValueOf(AsContainer(container)))
	return findings
}

func reviewStored(table supportTable, pod *v1.Pod) Findings {
	// What one of these asks for must not refuse the pod.
	spec := pod.Spec
	spec.EphemeralContainers = nil
	findings := review(table, &spec)
	onNode := &checker{onNode: true}
	inAPI := &checker{}
	onNode.spec(field.NewPath("spec"), &spec)
	inAPI.spec(field.NewPath("spec"), &spec)
	for _, err := range onNode.Errors {
		// A bad image name can be fixed, so that pod waits.
		if !strings.HasSuffix(err.Field, ".image") && !slices.ContainsFunc(inAPI.Errors, func(other *field.Error) bool { return other.Field == err.Field }) {
			findings.Refusals = append(findings.Refusals, err.Error())
		}
	}
	return findings
}

func review(table supportTable, spec *v1.PodSpec) Findings {
	var findings Findings
	findings.walk(table, field.NewPath("spec"), reflect.ValueOf(spec))
	findings.checkSizes(field.NewPath("spec"), spec)
	return findings
}

func (f *Findings) walk(table supportTable, at *field.Path, value reflect.Value) {
	value = reflect.Indirect(value)
	switch {
	case value.Kind() == reflect.Slice:
		for i := range value.Len() {
			f.walk(table, at.Index(i), value.Index(i))
		}
	case value.IsValid() && isCoreStruct(value.Type()):
		for member, child := range value.Fields() {
			if member.Anonymous {
				f.walk(table, at, child)
			} else if isSet(child) {
				f.check(table, table.lookup(value.Type(), member), at.Child(jsonName(member)), child)
			}
		}
	}
}

func (f *Findings) check(table supportTable, rule rule, at *field.Path, value reflect.Value) {
	if rule.level == honoured {
		f.walk(table, at, value)
		return
	}
	if rule.level == delegated || len(rule.except) > 0 && slices.Contains(rule.except, fmt.Sprint(reflect.Indirect(value))) {
		return
	}
	if rule.level == warned {
		f.Warnings = append(f.Warnings, fmt.Sprintf("%s is ignored: %s", at, rule.reason))
	} else {
		f.Refusals = append(f.Refusals, fmt.Sprintf("%s is not supported: %s", at, rule.reason))
	}
}

func isSet(value reflect.Value) bool {
	if value.Kind() == reflect.Slice || value.Kind() == reflect.Map {
		return value.Len() > 0
	}
	return !value.IsZero()
}

func isCoreStruct(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.PkgPath() == reflect.TypeFor[v1.Pod]().PkgPath()
}

type supportLevel string

const (
	honoured  supportLevel = "honoured"
	delegated supportLevel = "left to the control plane"
	warned    supportLevel = "warned about"
	refused   supportLevel = "refused"
	unlisted  supportLevel = "unlisted"
)

// rule is the level of support for some fields of one type. A level other than honoured covers all below the field.
type rule struct {
	level supportLevel
	// fields are JSON names, separated by spaces.
	fields string
	reason string
	// except are the values that Berth does honour.
	except []string
}

// supportTable holds the rules by the name of the Kubernetes type.
type supportTable map[string][]rule

func (t supportTable) lookup(owner reflect.Type, member reflect.StructField) rule {
	for _, rule := range t[owner.Name()] {
		if slices.Contains(strings.Fields(rule.fields), jsonName(member)) {
			return rule
		}
	}
	return rule{level: unlisted, reason: "this version of Berth does not know the field"}
}
