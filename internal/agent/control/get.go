package control

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/agent/localplane/store"
	"berth/internal/agent/timeline"
	"berth/internal/api/catalog"
	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
	"berth/status/workloads"
)

// GetRequest selects objects. The Target's namespace and name narrow that down.
type GetRequest struct {
	// Kinds are separated by commas, and "all" stands for those that kubectl shows for it, the Ingresses and the claims.
	Kinds string
	// Wide adds the columns of lesser interest, and Objects the objects themselves.
	Wide, Objects bool
}

// Table is the objects of one kind, in kubectl's columns.
type Table struct {
	// Kind is as in deployment.apps.
	Kind       string
	Namespaced bool
	Headers    []string
	Rows       []Row
}

// Row is one object. Its first cell is its name.
type Row struct {
	Namespace string
	Cells     []string
	// Why is "" unless it waits for something.
	Why   string
	Stuck bool
	// Key tells objects apart, and Version differs once one has changed.
	Key, Version string
	Object       json.RawMessage `json:",omitempty"`
}

func kindsOf(list string) (kinds []*catalog.Resource, err error) {
	if strings.EqualFold(list, "all") {
		list = "deploy,sts,ds,cronjobs,jobs,svc,ing,pvc,pods"
	}
	for name := range strings.SplitSeq(list, ",") {
		kind, err := findKind(name)
		if err != nil {
			return nil, err
		}
		kinds = append(kinds, kind)
	}
	return kinds, nil
}

func (s Server) get(request GetRequest, target Target) (tables []Table, err error) {
	kinds, err := kindsOf(request.Kinds)
	if err != nil {
		return nil, err
	}
	report := s.Workloads.Report()
	for _, kind := range kinds {
		table := Table{Kind: strings.TrimSuffix(strings.ToLower(kind.Kind)+"."+kind.Group, "."), Namespaced: kind.Namespaced}
		for _, column := range kind.Columns {
			if column.Priority == 0 || request.Wide {
				table.Headers = append(table.Headers, strings.ToUpper(column.Name))
			}
		}
		sentences := sentencesOf(report, kind.Kind)
		for _, object := range s.objectsOf(kind.Kind, target) {
			row, err := rowFor(kind, store.Copy(object), request)
			if err != nil {
				return nil, err
			}
			if sentence := sentences(object); sentence.Waits {
				row.Why, row.Stuck = sentence.Summary, sentence.Stuck
			}
			table.Rows = append(table.Rows, row)
		}
		tables = append(tables, table)
	}
	return tables, nil
}

// objectsOf has every pod of the node, whichever source it is from.
func (s Server) objectsOf(kind string, target Target) (objects []cache.Object) {
	isWanted := func(object cache.Object) bool { return cmp.Or(target.Name, object.GetName()) == object.GetName() }
	if view := s.Workloads.Plane.View(); kind == "Pod" {
		isWanted = func(pod cache.Object) bool { return target.Name == "" || desired.IsCalled(pod.(*v1.Pod), target.Name) }
		for _, pod := range s.Store.Pods() {
			objects = append(objects, pod)
		}
	} else if view != nil {
		objects = view.Store.Table(kind).Objects()
		for _, written := range view.Listed() {
			if ref := view.Store.RefOf(written); ref.Kind == kind && written.GetUID() == "" {
				objects = append(objects, written)
			}
		}
	}
	return slices.DeleteFunc(objects, func(object cache.Object) bool {
		namespace := object.GetNamespace()
		return !isWanted(object) || namespace != "" && cmp.Or(target.Namespace, namespace) != namespace
	})
}

// sentencesOf returns a function that gives the zero Item for an object of which the report says nothing.
func sentencesOf(report workloads.Report, kind string) func(cache.Object) workloads.Item {
	if kind == "Pod" {
		byUID := map[types.UID]workloads.Item{}
		for _, pod := range slices.Backward(report.Pods) {
			byUID[pod.UID] = workloads.Item{Summary: pod.Summary, Waits: pod.Waits, Stuck: pod.Stuck}
		}
		return func(pod cache.Object) workloads.Item { return byUID[pod.GetUID()] }
	}
	items := report.Items()
	for _, workload := range report.Workloads {
		items = append(items, runsOf(workload, kind)...)
	}
	byRef := map[podspec.Ref]workloads.Item{}
	for _, item := range items {
		byRef[item.Ref()] = item
	}
	return func(object cache.Object) workloads.Item {
		return byRef[podspec.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}]
	}
}

// rowFor takes the object over.
func rowFor(kind *catalog.Resource, object cache.Object, request GetRequest) (Row, error) {
	object.GetObjectKind().SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind))
	encoded, err := json.Marshal(object)
	if err != nil {
		return Row{}, fmt.Errorf("encoding %s %s: %w", kind.Kind, object.GetName(), err)
	}
	row := Row{Namespace: object.GetNamespace(), Key: cache.KeyOf(object).String() + " " + string(object.GetUID()), Version: fmt.Sprintf("%.8x", sha256.Sum256(encoded))}
	if request.Objects {
		row.Object = encoded
	}
	// A pod that is made up from labels has none, and the columns count on them.
	kind.Default(object)
	for i, cell := range kind.Row(object, time.Now()).Cells {
		if kind.Columns[i].Priority == 0 || request.Wide {
			row.Cells = append(row.Cells, timeline.Line(fmt.Sprint(cell)))
		}
	}
	return row, nil
}
