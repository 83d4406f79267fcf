package admission

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/utils/ptr"

	"berth/controlplane/internal/apiserver/accounts"
	"berth/controlplane/internal/apiserver/lookup"
	"berth/controlplane/internal/apiserver/noderules"
	"berth/internal/api/podspec"
)

const tokenPath = "/var/run/secrets/kubernetes.io/serviceaccount"

// serviceAccount gives each new pod its account, with that one's token and pull Secrets.
type serviceAccount struct {
	stores Stores
	caPEM  []byte
}

func (serviceAccount) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Update
}

func (s serviceAccount) Admit(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	pod, isPod := write.GetObject().(*v1.Pod)
	if !isPod || write.GetOperation() != admission.Create {
		return nil
	}
	if _, isMirror := pod.Annotations[v1.MirrorPodAnnotationKey]; isMirror {
		return forbid(write, noderules.CheckMirrorReferences(pod))
	}
	spec := &pod.Spec
	spec.ServiceAccountName = accounts.NameOf(spec)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	account, err := s.accountOf(ctx, write, spec.ServiceAccountName)
	if err != nil {
		return err
	}
	if len(spec.ImagePullSecrets) == 0 {
		spec.ImagePullSecrets = slices.Clone(account.ImagePullSecrets)
	}
	if ptr.Deref(spec.AutomountServiceAccountToken, ptr.Deref(account.AutomountServiceAccountToken, true)) {
		mountToken(spec)
	}
	return nil
}

// Validate holds a pod to the Secrets that its account lists, if the account asks for that.
func (s serviceAccount) Validate(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	pod, isPod := write.GetObject().(*v1.Pod)
	if !isPod || pod.Spec.ServiceAccountName == "" || write.GetOperation() == admission.Update && write.GetSubresource() != "ephemeralcontainers" {
		return nil
	}
	account, err := lookup.Find[*v1.ServiceAccount](ctx, s.stores, write.GetNamespace(), pod.Spec.ServiceAccountName)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	if enforced, _ := strconv.ParseBool(account.Annotations["kubernetes.io/enforce-mountable-secrets"]); !enforced {
		return nil
	}
	spec := pod.Spec
	spec.ImagePullSecrets = nil
	for _, use := range podspec.UsesOf("", &spec) {
		if use.Kind == podspec.KindSecret && !slices.ContainsFunc(account.Secrets, func(listed v1.ObjectReference) bool { return listed.Name == use.Name }) {
			return forbid(write, fmt.Errorf("%s: the Secret %s is not among the secrets of ServiceAccount %s", use.At, use.Name, account.Name))
		}
	}
	for _, secret := range pod.Spec.ImagePullSecrets {
		if !slices.Contains(account.ImagePullSecrets, secret) {
			return forbid(write, fmt.Errorf("the Secret %s is not among the imagePullSecrets of ServiceAccount %s", secret.Name, account.Name))
		}
	}
	return nil
}

func (s serviceAccount) accountOf(ctx context.Context, write admission.Attributes, name string) (*v1.ServiceAccount, error) {
	namespace := write.GetNamespace()
	// The first pod of a namespace need not wait for the controller. What keeps these from being made also refuses the pod, or the controller repeats it.
	if !write.IsDryRun() {
		_ = s.stores.CreateIfMissing(ctx, accounts.Named(namespace, accounts.DefaultName))
		_ = s.stores.CreateIfMissing(ctx, accounts.RootCA(namespace, s.caPEM))
	}
	// Validation reports a name that no account can have.
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return &v1.ServiceAccount{}, nil
	}
	account, err := lookup.Find[*v1.ServiceAccount](ctx, s.stores, namespace, name)
	if !apierrors.IsNotFound(err) {
		return account, err
	}
	if name == accounts.DefaultName {
		return &v1.ServiceAccount{}, nil
	}
	if _, err := lookup.Find[*v1.Namespace](ctx, s.stores, "", namespace); err != nil {
		return nil, err
	}
	return nil, forbid(write, fmt.Errorf("serviceaccount %q not found in namespace %s; create it, or remove serviceAccountName", name, namespace))
}

func mountToken(spec *v1.PodSpec) {
	// A pod that is a copy of another has the volume.
	existing := slices.IndexFunc(spec.Volumes, func(volume v1.Volume) bool { return strings.HasPrefix(volume.Name, podspec.TokenVolumePrefix) })
	name := names.SimpleNameGenerator.GenerateName(podspec.TokenVolumePrefix)
	if existing >= 0 {
		name = spec.Volumes[existing].Name
	}
	mounted := false
	for container := range podspec.Containers(spec) {
		if !slices.ContainsFunc(container.VolumeMounts, func(mount v1.VolumeMount) bool { return path.Clean(mount.MountPath) == tokenPath }) {
			container.VolumeMounts = append(container.VolumeMounts, v1.VolumeMount{Name: name, MountPath: tokenPath, ReadOnly: true})
			mounted = true
		}
	}
	if mounted && existing < 0 {
		spec.Volumes = append(spec.Volumes, v1.Volume{Name: name, VolumeSource: v1.VolumeSource{Projected: tokenVolume()}})
	}
}

func tokenVolume() *v1.ProjectedVolumeSource {
	return &v1.ProjectedVolumeSource{
		DefaultMode: new(v1.ProjectedVolumeSourceDefaultMode),
		Sources: []v1.VolumeProjection{
			{ServiceAccountToken: &v1.ServiceAccountTokenProjection{Path: v1.ServiceAccountTokenKey, ExpirationSeconds: new(int64(accounts.MountedTokenSeconds))}},
			{ConfigMap: &v1.ConfigMapProjection{
				LocalObjectReference: v1.LocalObjectReference{Name: accounts.RootCAName},
				Items:                []v1.KeyToPath{{Key: v1.ServiceAccountRootCAKey, Path: v1.ServiceAccountRootCAKey}},
			}},
			{DownwardAPI: &v1.DownwardAPIProjection{Items: []v1.DownwardAPIVolumeFile{
				{Path: v1.ServiceAccountNamespaceKey, FieldRef: &v1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"}},
			}}},
		},
	}
}
