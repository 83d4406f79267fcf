package kinds

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"
)

// What kubectl shows for a missing value.
const (
	none    = "<none>"
	unknown = "<unknown>"
	unset   = "<unset>"
)

// column is one column of kubectl get.
type column[T Object] struct {
	metav1.TableColumnDefinition
	addCell func(row *metav1.TableRow, object T, now time.Time)
}

func timedColumn[T Object](name, description string, cell func(T, time.Time) string) column[T] {
	return column[T]{
		metav1.TableColumnDefinition{Name: name, Type: "string", Description: description},
		func(row *metav1.TableRow, object T, now time.Time) { row.Cells = append(row.Cells, cell(object, now)) },
	}
}

func textColumn[T Object](name, description string, cell func(T) string) column[T] {
	return timedColumn(name, description, func(object T, _ time.Time) string { return cell(object) })
}

func countColumn[T Object](name, description string, cell func(T) int32) column[T] {
	return column[T]{
		metav1.TableColumnDefinition{Name: name, Type: "integer", Description: description},
		func(row *metav1.TableRow, object T, _ time.Time) { row.Cells = append(row.Cells, int64(cell(object))) },
	}
}

// wide hides the column without -o wide.
func (c column[T]) wide() column[T] {
	c.Priority = 1
	return c
}

// declaredText is for the counts that Kubernetes declares as strings.
func (c column[T]) declaredText() column[T] {
	c.Type = "string"
	return c
}

func nameColumn[T Object]() column[T] {
	name := textColumn("Name", "The object's name.", func(object T) string { return object.GetName() })
	name.Format = "name"
	return name
}

func ageColumn[T Object]() column[T] {
	return timedColumn("Age", "The time since the object was created.", func(object T, now time.Time) string {
		return since(object.GetCreationTimestamp().Time, now)
	})
}

// templateColumns are the wide columns of a kind that makes pods.
func templateColumns[T Object](containers func(T) []v1.Container, selector func(T) string) []column[T] {
	return []column[T]{
		textColumn("Containers", "The names of the template's containers.", func(object T) string {
			return strings.Join(each(containers(object), func(c v1.Container) string { return c.Name }), ",")
		}).wide(),
		textColumn("Images", "The images of the template's containers.", func(object T) string {
			return strings.Join(each(containers(object), func(c v1.Container) string { return c.Image }), ",")
		}).wide(),
		textColumn("Selector", "The labels of the pods that belong to the object.", selector).wide(),
	}
}

func since(then, now time.Time) string {
	if then.IsZero() {
		return unknown
	}
	return duration.HumanDuration(now.Sub(then))
}

func each[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}

// firstThree keeps a long list from widening the table.
func firstThree(texts []string, ifEmpty string) string {
	if len(texts) > 3 {
		return fmt.Sprintf("%s + %d more...", strings.Join(texts[:3], ","), len(texts)-3)
	}
	return cmp.Or(strings.Join(texts, ","), ifEmpty)
}

// selectorText is the form that kubectl's -l takes.
func selectorText(selector *metav1.LabelSelector) string {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing().String()
	}
	return parsed.String()
}
