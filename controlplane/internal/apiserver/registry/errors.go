package registry

import (
	"errors"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/catalog"
)

// MaxErrors bounds an answer. The library's time to join errors grows with the square of their number.
const MaxErrors = 100

func firstErrors(errs field.ErrorList) field.ErrorList { return errs[:min(len(errs), MaxErrors)] }

// checkLongMetadata comes before the library's own check of an update's metadata, which reports every error.
func (s *store) checkLongMetadata(updated runtime.Object) error {
	object := updated.(catalog.Object)
	if len(object.GetLabels())+len(object.GetAnnotations())+len(object.GetFinalizers())+len(object.GetOwnerReferences()) > MaxErrors {
		anyName := func(string, bool) []string { return nil }
		if errs := validation.ValidateObjectMetaAccessor(object, s.resource.Namespaced, anyName, field.NewPath("metadata")); len(errs) > MaxErrors {
			return apierrors.NewInvalid(s.resource.GroupKind(), object.GetName(), firstErrors(errs))
		}
	}
	return nil
}

// tooLargeToStore is still etcd's error to the library, which then tries again without the managed fields.
type tooLargeToStore struct{ rpctypes.EtcdError }

// Status is the client's answer, which would otherwise be an internal error that invites a retry.
func (tooLargeToStore) Status() metav1.Status {
	return apierrors.NewRequestEntityTooLargeError("the object is larger than etcd's limit, which is 1.5 MiB by default; split it").Status()
}

func explainSize(err error) error {
	if etcd.IsNoSpace(err) {
		// etcd may have made the write that took it beyond its quota.
		return apierrors.NewInternalError(etcd.ErrFull)
	}
	if errors.Is(err, rpctypes.ErrRequestTooLarge) || status.Code(err) == codes.ResourceExhausted && strings.Contains(err.Error(), "larger than max") {
		refusal, _ := errors.AsType[rpctypes.EtcdError](rpctypes.ErrRequestTooLarge)
		return tooLargeToStore{refusal}
	}
	return err
}
