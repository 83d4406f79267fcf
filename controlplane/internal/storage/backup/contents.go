package backup

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"berth/controlplane/internal/apiserver/accounts"
	"berth/controlplane/internal/apiserver/fairness"
	"berth/controlplane/internal/apiserver/rbac"
	"berth/internal/api/localpath"
	"berth/internal/api/networking"
)

// contents is what a snapshot's database says about its cluster.
type contents struct {
	databaseSize int64
	// cluster is the UID of the namespace kube-system, which a restore keeps and a new store does not.
	cluster types.UID
	// empty means that it has only what a server makes by itself.
	empty bool
	// secret is one of them as it is stored, or nil.
	secret *mvccpb.KeyValue
}

// pathOf reaches an open file whatever has become of its name.
func pathOf(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }

func inspect(file *os.File, size int64) (found contents, err error) {
	database, err := bbolt.Open(pathOf(file), 0o400, &bbolt.Options{ReadOnly: true})
	if err != nil {
		return found, fmt.Errorf("opening its database: %w", err)
	}
	defer func() { err = errors.Join(err, database.Close()) }()
	err = database.View(func(tx *bbolt.Tx) error {
		if tx.Size() > size {
			return errChecksum
		}
		revisions := tx.Bucket(schema.Key.Name())
		if revisions == nil {
			return errors.New("its database is not etcd's")
		}
		found, err = scanRevisions(revisions)
		found.databaseSize = tx.Size()
		return err
	})
	return found, err
}

// isBuiltIn picks what a server makes for its accounts, its roles, its queues and its own Service.
func isBuiltIn(resource, name string) bool {
	switch resource {
	case "serviceaccounts":
		return strings.HasSuffix(name, "/"+accounts.DefaultName)
	case "configmaps":
		return strings.HasSuffix(name, "/"+accounts.RootCAName) || name == "kube-system/"+rbac.ExtensionAuthentication
	case "roles":
		return name == "kube-system/"+rbac.ExtensionAuthenticationReader().Name
	case "flowschemas", "prioritylevelconfigurations":
		return fairness.IsBuiltIn(name)
	case "services", "endpoints", "endpointslices":
		return name == "default/kubernetes"
	case "clusterroles", "clusterrolebindings":
		return slices.ContainsFunc(rbac.BuiltInRoles(), func(role *rbacv1.ClusterRole) bool { return role.Name == name })
	}
	return false
}

// scanRevisions goes through the revisions from the oldest on.
func scanRevisions(revisions *bbolt.Bucket) (found contents, err error) {
	objects := map[string]bool{}
	foreign := false
	err = revisions.ForEach(func(revision, value []byte) error {
		stored := &mvccpb.KeyValue{}
		if err := proto.Unmarshal(value, stored); err != nil {
			return fmt.Errorf("reading its database: %w", err)
		}
		path, isObject := strings.CutPrefix(string(stored.Key), "/registry/")
		resource, name, _ := strings.Cut(path, "/")
		switch {
		case !isObject, resource == "events", resource == "leases":
		case mvcc.IsTombstone(revision):
			delete(objects, path)
		case resource == "ranges":
			// Kubernetes keeps its allocations there.
			foreign = true
		case resource == "namespaces" && name == "kube-system":
			namespace := &v1.Namespace{}
			if _, _, err := scheme.Codecs.UniversalDeserializer().Decode(stored.Value, nil, namespace); err != nil {
				return fmt.Errorf("reading its namespace kube-system: %w", err)
			}
			found.cluster = namespace.UID
		case resource == "namespaces" && (name == "default" || name == "kube-public" || name == v1.NamespaceNodeLease):
		case resource == "storageclasses" && name == localpath.Class, resource == "priorityclasses" && strings.HasPrefix(name, "system-"):
		case resource == "ingressclasses" && name == networking.BuiltInClass, isBuiltIn(resource, name):
		default:
			objects[path] = true
			if resource == "secrets" {
				found.secret = stored
			}
		}
		return nil
	})
	if err == nil && (foreign || found.cluster == "") {
		err = errors.New("it is a snapshot of an etcd that holds no cluster of Berth's")
	}
	found.empty = len(objects) == 0
	return found, err
}
