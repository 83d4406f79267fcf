package steps

import (
	"go/ast"
	"go/parser"
	"go/token"
	"strconv"
	"testing"

	"berth/lifecycle/internal/plan"
)

// declaredKinds reads the constants from the source, so that a new one cannot be left out.
func declaredKinds(t *testing.T) (kinds []plan.StepKind) {
	file, err := parser.ParseFile(token.NewFileSet(), "../plan/step.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	for node := range ast.Preorder(file) {
		spec, isValue := node.(*ast.ValueSpec)
		if !isValue {
			continue
		}
		if name, named := spec.Type.(*ast.Ident); named && name.Name == "StepKind" {
			value, err := strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)
			if err != nil {
				t.Fatal(err)
			}
			kinds = append(kinds, plan.StepKind(value))
		}
	}
	if len(kinds) == 0 {
		t.Fatal("found no kind of step")
	}
	return kinds
}

func TestEveryKindHasAnActionThatEnds(t *testing.T) {
	for _, name := range declaredKinds(t) {
		kind := Describe(name)
		if kind.action == nil {
			t.Errorf("%s has no action", name)
		}
		if !kind.mode.cancels() && kind.timeout == noTimeout {
			t.Errorf("nothing would end a %s step that hangs", name)
		}
		if kind.Terminates && kind.mode.excludes() {
			t.Errorf("a hung step could hold up %s past the deadline", name)
		}
	}
}
