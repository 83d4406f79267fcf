// Package columns builds the columns of kubectl get.
package columns

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"

	"berth/internal/api/apifield"
)

// What kubectl shows for a missing value.
const (
	None    = "<none>"
	Unknown = "<unknown>"
	Unset   = "<unset>"
)

// Column is one column of kubectl get.
type Column[T metav1.Object] struct {
	metav1.TableColumnDefinition
	AddCell func(row *metav1.TableRow, object T, now time.Time)
}

// Timed is a column of text that depends on the time.
func Timed[T metav1.Object](name, description string, cell func(T, time.Time) string) Column[T] {
	return Column[T]{
		metav1.TableColumnDefinition{Name: name, Type: "string", Description: description},
		func(row *metav1.TableRow, object T, now time.Time) { row.Cells = append(row.Cells, cell(object, now)) },
	}
}

// Text is a column of text.
func Text[T metav1.Object](name, description string, cell func(T) string) Column[T] {
	return Timed(name, description, func(object T, _ time.Time) string { return cell(object) })
}

// Count is a column of integers.
func Count[T metav1.Object](name, description string, cell func(T) int32) Column[T] {
	return Column[T]{
		metav1.TableColumnDefinition{Name: name, Type: "integer", Description: description},
		func(row *metav1.TableRow, object T, _ time.Time) { row.Cells = append(row.Cells, int64(cell(object))) },
	}
}

// Flag is a column of true and false.
func Flag[T metav1.Object](name, description string, cell func(T) bool) Column[T] {
	return Column[T]{
		metav1.TableColumnDefinition{Name: name, Type: "boolean", Description: description},
		func(row *metav1.TableRow, object T, _ time.Time) { row.Cells = append(row.Cells, cell(object)) },
	}
}

// Wide hides the column without -o wide.
func (c Column[T]) Wide() Column[T] {
	c.Priority = 1
	return c
}

// DeclaredString is for the counts and flags that Kubernetes declares as strings.
func (c Column[T]) DeclaredString() Column[T] {
	c.Type = "string"
	return c
}

// Name is the column of the object's name.
func Name[T metav1.Object]() Column[T] {
	name := Text("Name", "The object's name.", func(object T) string { return object.GetName() })
	name.Format = "name"
	return name
}

// Age is the column of the object's age.
func Age[T metav1.Object]() Column[T] {
	return Timed("Age", "The time since the object was created.", func(object T, now time.Time) string {
		return Since(object.GetCreationTimestamp().Time, now)
	})
}

// Template are the wide columns of a kind that makes pods.
func Template[T metav1.Object](containers func(T) []v1.Container, selector func(T) string) []Column[T] {
	return append(Containers(containers), Text("Selector", "The labels of the pods that belong to the object.", selector).Wide())
}

// Containers are those of Template without the selector.
func Containers[T metav1.Object](containers func(T) []v1.Container) []Column[T] {
	return []Column[T]{
		Text("Containers", "The names of the template's containers.", func(object T) string {
			return strings.Join(apifield.Strings(containers(object), func(c v1.Container) string { return c.Name }), ",")
		}).Wide(),
		Text("Images", "The images of the template's containers.", func(object T) string {
			return strings.Join(apifield.Strings(containers(object), func(c v1.Container) string { return c.Image }), ",")
		}).Wide(),
	}
}

// Since formats an age as kubectl does.
func Since(then, now time.Time) string {
	if then.IsZero() {
		return Unknown
	}
	return duration.HumanDuration(now.Sub(then))
}

// FirstThree keeps a long list from widening the table.
func FirstThree(texts []string, ifEmpty string) string {
	if len(texts) > 3 {
		return fmt.Sprintf("%s + %d more...", strings.Join(texts[:3], ","), len(texts)-3)
	}
	return cmp.Or(strings.Join(texts, ","), ifEmpty)
}

// Selector is the form that kubectl's -l takes.
func Selector(selector *metav1.LabelSelector) string {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing().String()
	}
	return parsed.String()
}

// CreatedAt is the column that Kubernetes gives a kind with none of its own.
func CreatedAt[T metav1.Object]() Column[T] {
	created := Text("Created At", "When the object was created.", func(object T) string { return object.GetCreationTimestamp().UTC().Format(time.RFC3339) })
	created.Type = "date"
	return created
}
