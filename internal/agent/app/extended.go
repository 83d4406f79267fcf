package app

import (
	"fmt"
	"path/filepath"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"berth/internal/statefile"
)

// extendedResourcesFile keeps the extended resources that others have put on the Node, so that their pods start offline.
func extendedResourcesFile(root string) statefile.File[v1.ResourceList] {
	return statefile.File[v1.ResourceList]{Path: filepath.Join(sourcesDir(root), "extended-resources.json")}
}

// loadExtendedResources gives the manager those of the last run.
func (a *agent) loadExtendedResources() {
	stored, _, err := extendedResourcesFile(a.Root).Load()
	if err != nil {
		a.log.Warn("cannot tell the node's extended resources, so pods that request one wait for the API server", "error", err)
	}
	a.extendedResources = stored
	a.manager.SetExtendedResources(stored)
}

// setExtendedResources takes each reading of the Node.
func (a *agent) setExtendedResources(resources v1.ResourceList) error {
	if equality.Semantic.DeepEqual(resources, a.extendedResources) {
		return nil
	}
	a.manager.SetExtendedResources(resources)
	if err := extendedResourcesFile(a.Root).SaveDurably(resources); err != nil {
		return fmt.Errorf("keeping the node's extended resources: %w", err)
	}
	a.extendedResources = resources
	return nil
}
