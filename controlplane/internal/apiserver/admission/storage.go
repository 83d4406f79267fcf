package admission

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/utils/ptr"

	"berth/controlplane/internal/apiserver/lookup"
	"berth/internal/api/storage"
)

// storageRules protects new claims and volumes, gives a claim the default class, and lets it grow only where its class does.
type storageRules struct{ stored lookup.Reader }

func (storageRules) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Update
}

func (s storageRules) Admit(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	if write.GetOperation() != admission.Create {
		return nil
	}
	switch object := write.GetObject().(type) {
	case *v1.PersistentVolume:
		protect(object, storage.VolumeProtection)
	case *v1.PersistentVolumeClaim:
		protect(object, storage.ClaimProtection)
		if storage.NamesClass(object) {
			return nil
		}
		classes, err := lookup.List[*storagev1.StorageClass](ctx, s.stored, "", false)
		if class := storage.DefaultClass(classes); class != nil {
			object.Spec.StorageClassName = new(class.Name)
		}
		return err
	}
	return nil
}

func protect(object metav1.Object, finalizer string) {
	if !slices.Contains(object.GetFinalizers(), finalizer) {
		object.SetFinalizers(append(object.GetFinalizers(), finalizer))
	}
}

func (s storageRules) Validate(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	claim, isClaim := write.GetObject().(*v1.PersistentVolumeClaim)
	old, isUpdate := write.GetOldObject().(*v1.PersistentVolumeClaim)
	if !isClaim || !isUpdate || claim.Spec.Resources.Requests.Storage().Cmp(*old.Spec.Resources.Requests.Storage()) <= 0 {
		return nil
	}
	name := storage.ClassOfClaim(old)
	if name == "" {
		return forbid(write, errors.New("a claim without a StorageClass cannot grow; raise its volume's capacity instead"))
	}
	class, err := lookup.Get[*storagev1.StorageClass](ctx, s.stored, "", name, true)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if err != nil || !ptr.Deref(class.AllowVolumeExpansion, false) {
		return forbid(write, fmt.Errorf("the claim can grow only if StorageClass %s has allowVolumeExpansion: true", name))
	}
	return nil
}
