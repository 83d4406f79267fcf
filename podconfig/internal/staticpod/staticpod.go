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
		return nil, err
	}
	podspec.SetDefaults(pod)
	if pod.UID, err = staticUID(source, pod.Namespace, pod.Name, spec); err != nil {
		return nil, err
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
	var err error
	switch {
	case bytes.HasPrefix(value, []byte("{")):
		var members map[string]json.RawMessage
		if err := json.Unmarshal(value, &members); err != nil {
			return nil, err
		}
		for key, member := range members {
			if members[key], err = canonicalJSON(member); err != nil {
				return nil, err
			}
			if text := string(members[key]); text == "null" || text == "{}" || text == "[]" {
				delete(members, key)
			}
		}
		return json.Marshal(members)
	case bytes.HasPrefix(value, []byte("[")):
		var items []json.RawMessage
		if err := json.Unmarshal(value, &items); err != nil {
			return nil, err
		}
		for i := range items {
			if items[i], err = canonicalJSON(items[i]); err != nil {
				return nil, err
			}
		}
		return json.Marshal(items)
	}
	return value, nil
}
