package api_test

import (
	"strings"
	"testing"

	"berth/internal/api/catalog/catalogtest"
	"berth/internal/api/cluster"
)

func TestASnapshotStaysAsItWasAndTellsOfTheNext(t *testing.T) {
	resources := cluster.NewCatalog()
	widgets := catalogtest.Widgets()
	before := resources.Snapshot()
	resources.SetCustom(widgets)
	select {
	case <-before.Outdated():
	default:
		t.Error("the earlier snapshot is not outdated")
	}
	with := resources.Snapshot()
	resources.SetCustom(widgets)
	if resources.Snapshot() != with {
		t.Error("the same entries have made a new snapshot")
	}
	resources.SetCustom()
	name := widgets.GroupResource()
	if before.Lookup(name) != nil || with.Lookup(name) == nil || resources.Snapshot().Lookup(name) != nil || resources.BuiltIn().Lookup(name) != nil {
		t.Error("only the second snapshot should have the custom resource")
	}
}

// Stored objects would be lost to a change of these, and two resources under one path would read each other's.
func TestTheKeysInTheStore(t *testing.T) {
	paths := map[string]string{}
	for _, resource := range builtin() {
		path := resource.StoragePath()
		if paths[path] != "" || strings.Contains(path, ".") {
			t.Errorf("another resource can have the path %s of %s", path, resource.Kind)
		}
		paths[path] = resource.Kind
	}
	for path, want := range map[string]string{"pods": "Pod", "jobs": "Job", "leases": "Lease", "customresourcedefinitions": "CustomResourceDefinition"} {
		if paths[path] != want {
			t.Errorf("%s holds %q, want %s", path, paths[path], want)
		}
	}
}
