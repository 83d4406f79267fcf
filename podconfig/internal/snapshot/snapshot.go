// Package snapshot is what a source hands to the merge.
package snapshot

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/desired"
)

// Source is an unchanging picture of one source.
type Source struct {
	// Report has no Files; the merge adds them.
	Report desired.SourceReport
	// Files are in byte order of their names, which is their order of precedence.
	Files []File
	// NotSynced is nil if the list of pods is complete.
	NotSynced *desired.NotSynced
	// Partial means that a file has no good contents to stand in for it.
	Partial bool
	// Assigned is the API server's part, which has no files to merge.
	Assigned Assigned
}

// Assigned are the pods of the API server.
type Assigned struct {
	Pods    []desired.Pod
	Configs map[types.UID]*desired.Config
	// ForceDeleted is as in desired.State.
	ForceDeleted sets.Set[types.UID]
}

// File is one file of a directory, or the body of a URL.
type File struct {
	Report  desired.FileReport
	Path    string
	Pods    []desired.Pod
	Objects []*desired.Object
	// Resources have no Source and no File yet.
	Resources []desired.Resource
	// Disappeared marks a file that has just disappeared. After a rename, it and the new file have the same pods for a moment.
	Disappeared bool
	// BeingWritten marks one whose error is expected to pass.
	BeingWritten bool
}
