package podenv

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
)

// Sources are all that a pod's variables and projected files can refer to.
type Sources struct {
	Pod     *v1.Pod
	Config  *desired.Config
	HostIP  string
	PodIPs  []string
	Cluster Cluster
	// Allocatable stands in for a limit that a container does not set.
	Allocatable v1.ResourceList
	// RequireAll makes even an optional object that is missing an error.
	RequireAll bool
}

// Object finds a ConfigMap or Secret in the pod's namespace. It is nil if it is optional and missing.
func (s Sources) Object(kind, name string, optional *bool) (*desired.Object, error) {
	if s.RequireAll {
		optional = nil
	}
	return s.Config.Find(podspec.Ref{Kind: kind, Namespace: s.Pod.Namespace, Name: name}, optional)
}

// Resolve returns the container's variables. Its errors hold no value.
func (s Sources) Resolve(container *v1.Container, hostname string) (*Env, error) {
	env := &Env{hostname: hostname, values: map[string]string{}}
	s.linkServices(env)
	for _, source := range container.EnvFrom {
		object, err := s.bulkSource(source)
		if err != nil {
			return nil, fmt.Errorf("envFrom: %w", err)
		}
		for _, key := range slices.Sorted(maps.Keys(object.Data)) {
			value, err := text(object, key)
			if err != nil {
				return nil, fmt.Errorf("envFrom: %w", err)
			}
			env.set(source.Prefix+key, value)
		}
	}
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			env.set(variable.Name, env.Expand(variable.Value))
		} else if value, present, err := s.value(container, variable.ValueFrom); err != nil {
			return nil, fmt.Errorf("env %s: %w", variable.Name, err)
		} else if present {
			env.set(variable.Name, value)
		}
	}
	return env, nil
}

func (s Sources) bulkSource(source v1.EnvFromSource) (object *desired.Object, err error) {
	if ref := source.ConfigMapRef; ref != nil {
		object, err = s.Object(podspec.KindConfigMap, ref.Name, ref.Optional)
	} else if ref := source.SecretRef; ref != nil {
		object, err = s.Object(podspec.KindSecret, ref.Name, ref.Optional)
	}
	return new(ptr.Deref(object, desired.Object{})), err
}

func (s Sources) value(container *v1.Container, from *v1.EnvVarSource) (value string, present bool, err error) {
	switch {
	case from.ConfigMapKeyRef != nil:
		return s.key(podspec.KindConfigMap, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key, from.ConfigMapKeyRef.Optional)
	case from.SecretKeyRef != nil:
		return s.key(podspec.KindSecret, from.SecretKeyRef.Name, from.SecretKeyRef.Key, from.SecretKeyRef.Optional)
	}
	value, err = s.Downward(container.Name, from.FieldRef, from.ResourceFieldRef)
	return value, true, err
}

func (s Sources) key(kind, name, key string, optional *bool) (value string, present bool, err error) {
	object, err := s.Object(kind, name, optional)
	if object == nil {
		return "", false, err
	}
	if _, present := object.Data[key]; !present {
		if ptr.Deref(optional, false) {
			return "", false, nil
		}
		return "", false, object.MissingKey(key)
	}
	value, err = text(object, key)
	return value, true, err
}

// text refuses what cannot be a variable here, as runc's own complaint would quote the value.
func text(object *desired.Object, key string) (string, error) {
	if value := object.Data[key]; bytes.IndexByte(value, 0) >= 0 || !utf8.Valid(value) {
		return "", fmt.Errorf("key %q of %s is binary; mount it as a file", key, object.Ref)
	}
	return string(object.Data[key]), nil
}

// Downward gives the value of whichever reference is set. A resource is by default that of the named container.
func (s Sources) Downward(container string, field *v1.ObjectFieldSelector, resource *v1.ResourceFieldSelector) (string, error) {
	switch {
	case field != nil:
		return s.field(field.FieldPath)
	case resource != nil:
		return s.resource(container, resource)
	}
	return "", fmt.Errorf("this kind of reference is not supported")
}

func (s Sources) field(path string) (string, error) {
	switch base, key := podspec.SplitFieldPath(path); base {
	case "metadata.name":
		return s.Pod.Name, nil
	case "metadata.namespace":
		return s.Pod.Namespace, nil
	case "metadata.uid":
		return string(s.Pod.UID), nil
	case "metadata.labels":
		return oneOrAll(s.Pod.Labels, key), nil
	case "metadata.annotations":
		return oneOrAll(s.Pod.Annotations, key), nil
	case "spec.nodeName":
		return s.Pod.Spec.NodeName, nil
	case "spec.serviceAccountName":
		return s.Pod.Spec.ServiceAccountName, nil
	case "status.hostIP", "status.hostIPs":
		return s.HostIP, nil
	case "status.podIP":
		return strings.Join(s.PodIPs[:min(1, len(s.PodIPs))], ""), nil
	case "status.podIPs":
		return strings.Join(s.PodIPs, ","), nil
	}
	return "", fmt.Errorf("fieldPath %q is not supported", path)
}

func oneOrAll(values map[string]string, key string) string {
	if key != "" {
		return values[key]
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, fmt.Sprintf("%s=%q", key, values[key]))
	}
	return strings.Join(lines, "\n")
}

func (s Sources) resource(containerName string, ref *v1.ResourceFieldSelector) (string, error) {
	if ref.ContainerName != "" {
		containerName = ref.ContainerName
	}
	container := podspec.Container(&s.Pod.Spec, containerName)
	if container == nil {
		return "", fmt.Errorf("the pod has no container named %q", containerName)
	}
	side, resourceName, _ := strings.Cut(ref.Resource, ".")
	name := v1.ResourceName(resourceName)
	quantity := container.Resources.Requests[name]
	if side == "limits" {
		quantity = podspec.LimitOf(&s.Pod.Spec, container, name)
		if quantity.IsZero() {
			quantity = s.Allocatable[name]
		}
	}
	amount := quantity.Value()
	divisor := max(ref.Divisor.Value(), 1)
	if name == v1.ResourceCPU && !ref.Divisor.IsZero() {
		amount = quantity.MilliValue()
		divisor = ref.Divisor.MilliValue()
	}
	return strconv.FormatInt((amount+divisor-1)/divisor, 10), nil
}
