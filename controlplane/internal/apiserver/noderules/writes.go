package noderules

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"berth/internal/api/localpath"
	"berth/internal/api/podspec"
)

// CheckCreate returns why a node may not create an object.
func CheckCreate(node string, object runtime.Object) error {
	switch object := object.(type) {
	case *v1.Pod:
		return checkMirrorPod(node, object)
	case *v1.Node:
		if object.Name != node {
			return fmt.Errorf("node %q can only create its own Node", node)
		}
		// It may start out tainted or cordoned: that only keeps pods away.
		blank := &v1.Node{Spec: v1.NodeSpec{Taints: object.Spec.Taints, Unschedulable: object.Spec.Unschedulable}}
		return checkNodeChange(object, blank)
	case *coordinationv1.Lease:
		if object.Name != node {
			return fmt.Errorf("node %q can only create its own Lease", node)
		}
	}
	return nil
}

// CheckUpdate returns why a node may not make a change.
func CheckUpdate(node string, object, old runtime.Object) error {
	switch old := old.(type) {
	case *v1.Pod:
		if err := CheckOwnPod(node, old); err != nil {
			return err
		}
		// These decide which Service sends a pod traffic, and which controller counts it.
		if pod := object.(*v1.Pod); !maps.Equal(pod.Labels, old.Labels) || !equality.Semantic.DeepEqual(pod.OwnerReferences, old.OwnerReferences) {
			return errors.New("a node cannot change a pod's labels or owners")
		}
	case *v1.Node:
		return checkNodeChange(object.(*v1.Node), old)
	case *v1.PersistentVolume:
		return checkVolumeChange(node, object.(*v1.PersistentVolume), old)
	case *v1.Event:
		if old.Source.Host != node && old.ReportingInstance != node {
			return fmt.Errorf("node %q can only change Events that name it in source.host or reportingInstance", node)
		}
	}
	return nil
}

// CheckOwnPod returns an error unless the pod is bound to the node.
func CheckOwnPod(node string, pod *v1.Pod) error {
	if pod.Spec.NodeName != node {
		return fmt.Errorf("the pod is not bound to node %q", node)
	}
	return nil
}

// CheckTokenRequest returns why a node may not have a token that is bound to a pod. It gets only those that the pod's volumes hold.
func CheckTokenRequest(node string, pod *v1.Pod, audiences []string) error {
	if err := CheckOwnPod(node, pod); err != nil {
		return err
	}
	for _, volume := range pod.Spec.Volumes {
		for _, source := range ptr.Deref(volume.Projected, v1.ProjectedVolumeSource{}).Sources {
			if token := source.ServiceAccountToken; token != nil && len(audiences) <= 1 && token.Audience == strings.Join(audiences, "") {
				return nil
			}
		}
	}
	return fmt.Errorf("the pod has no volume with a token for the audiences %q", audiences)
}

// CheckMirrorReferences returns why a pod cannot be a mirror pod. With such a reference, a node could grant itself any Secret or account.
func CheckMirrorReferences(pod *v1.Pod) error {
	if references := References(pod); len(references) > 0 {
		return fmt.Errorf("a mirror pod cannot refer to %s/%s", references[0].Resource, references[0].Name)
	}
	if usesServiceAccount(&pod.Spec) {
		return errors.New("a mirror pod cannot refer to a service account")
	}
	return nil
}

func checkMirrorPod(node string, pod *v1.Pod) error {
	if _, mirror := pod.Annotations[v1.MirrorPodAnnotationKey]; !mirror {
		return errors.New("a node can only create mirror pods, which have the annotation " + v1.MirrorPodAnnotationKey)
	}
	if err := CheckOwnPod(node, pod); err != nil {
		return err
	}
	if err := CheckMirrorReferences(pod); err != nil {
		return err
	}
	for _, owner := range pod.OwnerReferences {
		if owner.APIVersion != "v1" || owner.Kind != "Node" || owner.Name != node {
			return errors.New("a mirror pod can only be owned by its Node")
		}
	}
	return nil
}

func usesServiceAccount(spec *v1.PodSpec) bool {
	return spec.ServiceAccountName != "" || spec.DeprecatedServiceAccount != "" || len(podspec.NeedsOf("", spec).Tokens) > 0
}

// checkVolumeChange lets a node report on the folder of a volume that it stores.
func checkVolumeChange(node string, volume, old *v1.PersistentVolume) error {
	if holder, _ := localpath.NodeOf(old); holder != node {
		return fmt.Errorf("the volume is not stored on node %q", node)
	}
	folder := localpath.FolderOf(volume)
	allowed := localpath.WithFolder(old, folder)
	allowed.TypeMeta = volume.TypeMeta
	allowed.ManagedFields = volume.ManagedFields
	if folder != localpath.FolderCreated && folder != localpath.FolderDeleted || !equality.Semantic.DeepEqual(volume, allowed) {
		return errors.New("a node can only report on a volume's folder, in the annotation " + localpath.FolderAnnotation)
	}
	return nil
}

// checkNodeChange keeps a node from undoing what an administrator decided about it.
func checkNodeChange(node, old *v1.Node) error {
	switch {
	case !equality.Semantic.DeepEqual(node.Spec.Taints, old.Spec.Taints):
		return errors.New("a node cannot change its taints")
	case node.Spec.Unschedulable != old.Spec.Unschedulable:
		return errors.New("a node cannot cordon or uncordon itself")
	case node.Spec.PodCIDR != old.Spec.PodCIDR || !slices.Equal(node.Spec.PodCIDRs, old.Spec.PodCIDRs):
		return errors.New("a node cannot choose its podCIDR")
	case !equality.Semantic.DeepEqual(node.OwnerReferences, old.OwnerReferences):
		// An owner would have the Node collected, and the node could come back without its taints.
		return errors.New("a node cannot change its owners")
	case !maps.Equal(restrictedLabels(node), restrictedLabels(old)):
		return errors.New("a node cannot set or remove labels under " + v1.LabelNamespaceNodeRestriction)
	}
	return nil
}

func restrictedLabels(node *v1.Node) map[string]string {
	labels := maps.Clone(node.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool {
		prefix, _, prefixed := strings.Cut(key, "/")
		return !prefixed || !strings.HasSuffix("."+prefix, "."+v1.LabelNamespaceNodeRestriction)
	})
	return labels
}
