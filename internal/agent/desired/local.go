package desired

import (
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/catalog"
	"berth/internal/api/podspec"
)

// Resource is an object of a manifest that the node's own controllers act on: any but a Pod, a ConfigMap and a Secret.
type Resource struct {
	podspec.Ref
	// Object is as written, with its kind and namespace. Nobody may change it.
	Object catalog.Object
	// Digest identifies the Object, also in a later run.
	Digest string
	// Source and File say where it is written.
	Source, File string
}

// Manifests are what the directory and the URL hold for those controllers.
type Manifests struct {
	// Resources are unique by Ref.
	Resources []Resource
	// Objects are the ConfigMaps and Secrets of both sources.
	Objects map[podspec.Ref]*Object
	// Incomplete has an entry for each source that may define more, and says why.
	Incomplete map[string]string
	// Unread names a source that has yet to be tried, or is "".
	Unread string
	// Partial means that a source has a file with no good contents, or is wholly unknown. BadFile is as in ConfigContents.
	Partial bool
	BadFile string
}

// LocalState is what those controllers have made of them, as far as it would survive a power cut.
type LocalState struct {
	// Pods are the oldest first, and Configs has an entry for each.
	Pods    []Pod
	Configs map[types.UID]*Config
	Claims  LocalClaims
}

// LocalClaims are the claims that the node keeps itself.
type LocalClaims map[types.NamespacedName]LocalClaim

// LocalClaim is bound if it has a Claim. Its zero value stands for one that does not exist.
type LocalClaim struct {
	Claim   *Claim
	Pending bool
	// Problem says why a pending one will not be bound without help, or is "".
	Problem string
}
