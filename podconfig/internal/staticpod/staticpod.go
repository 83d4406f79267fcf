// Package staticpod gives a pod of a manifest its name and UID on the node.
package staticpod

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
)

// New turns a pod as written into the pod that runs on the node.
func New(written *v1.Pod, source, node string) (*v1.Pod, error) {
	pod := written.DeepCopy()
	pod.Name += "-" + node
	if complaints := validation.IsDNS1123Subdomain(pod.Name); len(complaints) > 0 {
		return nil, fmt.Errorf("metadata.name: with the node's name it is %q, which %s; shorten it", pod.Name, strings.Join(complaints, ", "))
	}
	pod.Spec.NodeName = node
	spec, err := json.Marshal(pod.Spec)
	if err != nil {
		return nil, fmt.Errorf("encoding the pod's spec: %w", err)
	}
	podspec.SetDefaults(pod)
	pod.UID, err = staticUID(source, pod.Namespace, pod.Name, spec)
	if err != nil {
		return nil, fmt.Errorf("computing the pod's UID: %w", err)
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, desired.SourceAnnotation, source)
	return pod, nil
}

// staticUID is a stored format: a pod whose UID changes is restarted. It hashes the spec before
// defaults and without empty values, so new defaults and new API fields leave it as it is.
func staticUID(source, namespace, name string, spec json.RawMessage) (types.UID, error) {
	canonical, err := canonicalJSON(spec)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s\n%s", source, namespace, name, canonical))
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])), nil
}

// canonicalJSON sorts keys, and drops those that hold null or an empty object or list.
func canonicalJSON(value json.RawMessage) (json.RawMessage, error) {
	switch {
	case bytes.HasPrefix(value, []byte("{")):
		return canonicalObject(value)
	case bytes.HasPrefix(value, []byte("[")):
		return canonicalList(value)
	}
	return value, nil
}

func canonicalObject(object json.RawMessage) (json.RawMessage, error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(object, &members); err != nil {
		return nil, fmt.Errorf("decoding an object: %w", err)
	}
	for key, member := range members {
		canonical, err := canonicalJSON(member)
		if err != nil {
			return nil, err
		}
		members[key] = canonical
		if text := string(canonical); text == "null" || text == "{}" || text == "[]" {
			delete(members, key)
		}
	}
	encoded, err := json.Marshal(members)
	if err != nil {
		return nil, fmt.Errorf("encoding an object: %w", err)
	}
	return encoded, nil
}

func canonicalList(list json.RawMessage) (json.RawMessage, error) {
	var items []json.RawMessage
	if err := json.Unmarshal(list, &items); err != nil {
		return nil, fmt.Errorf("decoding a list: %w", err)
	}
	for i, item := range items {
		canonical, err := canonicalJSON(item)
		if err != nil {
			return nil, err
		}
		items[i] = canonical
	}
	encoded, err := json.Marshal(items)
	if err != nil {
		return nil, fmt.Errorf("encoding a list: %w", err)
	}
	return encoded, nil
}
