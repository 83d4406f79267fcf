package control

import (
	"fmt"
	"slices"
	"strings"

	"berth/internal/agent/manifest"
	"berth/internal/api"
	"berth/internal/api/catalog"
	"berth/internal/api/podspec"
	"berth/internal/spelling"
)

// shownKinds are those that a manifest can hold, but for ConfigMaps and Secrets.
func shownKinds() []*catalog.Resource {
	return slices.DeleteFunc(slices.Clone(api.NewCatalog().Snapshot().Resources()), func(kind *catalog.Resource) bool {
		return manifest.Rank(kind.Kind) < 0 || kind.Kind == podspec.KindConfigMap || kind.Kind == podspec.KindSecret
	})
}

// KindNames are the plural ones.
func KindNames() (names []string) {
	for _, kind := range shownKinds() {
		names = append(names, kind.Resource)
	}
	slices.Sort(names)
	return names
}

// findKind takes each name that kubectl does, such as deploy, Deployment and deployments.apps.
func findKind(name string) (*catalog.Resource, error) {
	bare, _, _ := strings.Cut(strings.ToLower(name), ".")
	for _, kind := range shownKinds() {
		if bare == kind.Resource || bare == strings.ToLower(kind.Kind) || slices.Contains(kind.ShortNames, bare) {
			return kind, nil
		}
	}
	return nil, fmt.Errorf("the agent shows no kind %q; %s", name, spelling.Suggest(bare, KindNames(), "it has "+strings.Join(KindNames(), ", ")))
}
