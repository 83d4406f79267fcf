package manifest

import (
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/json"

	"berth/internal/yamltree"
)

// decoder decodes objects, and collects the problems of one manifest.
type decoder struct {
	problems []yamltree.Problem
	// lines are those of the current object.
	lines   fieldLines
	aborted bool
}

// decode fills an object by Kubernetes' strict decoding, and reports whether that went without a problem.
// The library's errors are not shown: they have no line, may quote a secret, and end at the first wrong type.
func (d *decoder) decode(node *yaml.Node, into runtime.Object) bool {
	if d.aborted {
		return false
	}
	before := len(d.problems)
	root := d.convert(node, nil, reflect.TypeOf(into))
	strictErrs, err := json.UnmarshalStrict(root.appendJSON(nil), into, json.DisallowUnknownFields)
	if err != nil || len(strictErrs) > 0 {
		d.explain(root)
		if len(d.problems) == before {
			d.fail(node, nil, "does not have the form of its kind")
		}
	}
	slices.SortStableFunc(d.problems[before:min(len(d.problems), maxProblems)], func(a, b yamltree.Problem) int { return a.Line - b.Line })
	return len(d.problems) == before && !d.aborted
}

func (d *decoder) problem(line int, text string) {
	if d.aborted {
		return
	}
	if len(d.problems) == maxProblems {
		d.problems = append(d.problems, yamltree.Problem{Line: line, Text: "and more, from here on"})
		d.aborted = true
		return
	}
	d.problems = append(d.problems, yamltree.Problem{Line: line, Text: abridge(text)})
}

// abridge drops the middle of a text that quotes a huge value, as the field comes first and the remedy last.
func abridge(text string) string {
	if len(text) <= maxProblemBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxProblemBytes/2]+"…"+text[len(text)-maxProblemBytes/2:], "")
}

func (d *decoder) fail(node *yaml.Node, at *field.Path, text string) {
	if at != nil {
		text = at.String() + ": " + text
	}
	d.problem(node.Line, text)
}

func (d *decoder) abort(node *yaml.Node, text string) {
	d.problem(node.Line, text)
	d.aborted = true
}
