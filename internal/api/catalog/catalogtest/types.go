package catalogtest

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Widget is a widget in version v1.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Size              int32 `json:"size,omitempty"`
}

// DeepCopyObject implements runtime.Object.
func (w *Widget) DeepCopyObject() runtime.Object {
	return &Widget{TypeMeta: w.TypeMeta, ObjectMeta: *w.DeepCopy(), Size: w.Size}
}

// WidgetList is a list in version v1.
type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Widget `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (l *WidgetList) DeepCopyObject() runtime.Object {
	copied := &WidgetList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		copied.Items = append(copied.Items, *l.Items[i].DeepCopyObject().(*Widget))
	}
	return copied
}

// WidgetV2 is a widget in version v2.
type WidgetV2 struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Length            int32 `json:"length,omitempty"`
}

// DeepCopyObject implements runtime.Object.
func (w *WidgetV2) DeepCopyObject() runtime.Object {
	return &WidgetV2{TypeMeta: w.TypeMeta, ObjectMeta: *w.DeepCopy(), Length: w.Length}
}

// WidgetV2List is a list in version v2.
type WidgetV2List struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []WidgetV2 `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (l *WidgetV2List) DeepCopyObject() runtime.Object {
	copied := &WidgetV2List{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		copied.Items = append(copied.Items, *l.Items[i].DeepCopyObject().(*WidgetV2))
	}
	return copied
}

// OpenAPIModelName names the schema.
func (Widget) OpenAPIModelName() string { return "test.example.Widget" }

// OpenAPIModelName names the schema.
func (WidgetList) OpenAPIModelName() string { return "test.example.WidgetList" }

// OpenAPIModelName names the schema.
func (WidgetV2) OpenAPIModelName() string { return "test.example.WidgetV2" }

// OpenAPIModelName names the schema.
func (WidgetV2List) OpenAPIModelName() string { return "test.example.WidgetV2List" }
