package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/catalog"
	"berth/internal/api/catalog/catalogtest"
	"berth/internal/api/cluster"
)

func TestAnEntryThatCouldNotBeServedIsRefused(t *testing.T) {
	for want, change := range map[string]func(*catalog.Resource){
		"it is built in":            func(r *catalog.Resource) { r.GroupVersionResource = v1.SchemeGroupVersion.WithResource("pods") },
		"no Go types":               func(r *catalog.Resource) { r.Strategy = catalog.Strategy{} },
		"resource: Invalid":         func(r *catalog.Resource) { r.Resource = "a/b" },
		"versions[1]: Duplicate":    func(r *catalog.Resource) { r.Version = "v2" },
		"the core group has only":   func(r *catalog.Resource) { r.OtherVersions[0].Group = "" },
		"is not one of its fields":  func(r *catalog.Resource) { r.Index = &catalog.Index{Field: "size"} },
		"needs a Go type of its":    func(r *catalog.Resource) { r.OtherVersions[0].New = r.New },
		"pods has the same Go type": func(r *catalog.Resource) { r.Strategy = kindNamed("Pod").Strategy },
		"jobs.batch has the same kind": func(r *catalog.Resource) {
			r.Group = "batch"
			r.Kind = "Job"
		},
		"events has the same keys": func(r *catalog.Resource) {
			r.Group = "events.k8s.io"
			r.Resource = "events"
		},
	} {
		resources := cluster.NewCatalog()
		before := resources.Snapshot()
		widgets := catalogtest.WidgetsWithV2()
		change(&widgets)
		if err := resources.Set(widgets); err == nil || !strings.Contains(err.Error(), want) || resources.Snapshot() != before {
			t.Errorf("got %v, want an unchanged catalogue and %q", err, want)
		}
	}
	if err := cluster.NewCatalog().Remove(v1.Resource("pods")); err == nil {
		t.Error("a built-in resource was removed")
	}
}

func TestASnapshotStaysAsItWasAndTellsOfTheNext(t *testing.T) {
	resources := cluster.NewCatalog()
	before := resources.Snapshot()
	widgets := catalogtest.WidgetsWithV2()
	widgets.Group = "apps"
	widgets.OtherVersions[0].Group = "apps"
	if err := resources.Set(widgets); err != nil {
		t.Fatal(err)
	}
	select {
	case <-before.Outdated():
	default:
		t.Error("the earlier snapshot is not outdated")
	}
	for snapshot, want := range map[*catalog.Snapshot]string{before: "[apps/v1]", resources.Snapshot(): "[apps/v2 apps/v1]"} {
		groups := snapshot.Groups()
		group := groups[slices.IndexFunc(groups, func(group catalog.Group) bool { return group.Name == "apps" })]
		if got := fmt.Sprint(group.Versions); got != want {
			t.Errorf("got the versions %s, want %s", got, want)
		}
	}
}

// Stored objects would be lost to a change of these.
func TestTheKeysInTheStore(t *testing.T) {
	widgets := catalogtest.Widgets()
	for want, resource := range map[string]*catalog.Resource{
		"pods": kindNamed("Pod"), "jobs": kindNamed("Job"), "leases": kindNamed("Lease"), "example.test/widgets": &widgets,
	} {
		if got := resource.StoragePath(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
