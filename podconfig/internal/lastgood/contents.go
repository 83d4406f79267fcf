package lastgood

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/manifest"
	"berth/internal/api/podspec"
	"berth/podconfig/internal/staticpod"
)

// contents are a good copy in the form in which it is in force.
type contents struct {
	pods      []desired.Pod
	objects   []*desired.Object
	resources []desired.Resource
	// ignoredObjects and warnings are for the file's report.
	ignoredObjects, warnings []string
}

// apply puts a good copy in force for an entry.
func (s *Store) apply(e *entry, good goodCopy) error {
	written := good.Objects.Value
	if slices.Contains(written.Pods, nil) || slices.Contains(written.ConfigMaps, nil) || slices.Contains(written.Secrets, nil) || slices.Contains(written.RuntimeClasses, nil) {
		return errors.New("a stored object is null")
	}
	var next contents
	if err := errors.Join(s.addPods(&next, written.Pods, e.pods), next.addResources(written.Resources)); err != nil {
		return err
	}
	for _, configMap := range written.ConfigMaps {
		next.objects = append(next.objects, desired.FromConfigMap(configMap))
	}
	for _, secret := range written.Secrets {
		next.objects = append(next.objects, desired.FromSecret(secret))
	}
	for _, class := range written.RuntimeClasses {
		next.objects = append(next.objects, desired.FromRuntimeClass(class))
	}
	for _, object := range written.Ignored {
		if object.Missed {
			next.warnings = append(next.warnings, object.String())
		} else {
			next.ignoredObjects = append(next.ignoredObjects, object.String())
		}
	}
	e.good = &good
	e.contents = next
	return nil
}

func (s *Store) addPods(to *contents, pods []*v1.Pod, before []desired.Pod) error {
	// A pod's worker keeps the copy that it has until the pod changes.
	unchanged := map[desired.Revision]desired.Pod{}
	for _, pod := range before {
		unchanged[pod.Revision()] = pod
	}
	for _, written := range pods {
		pod, err := staticpod.New(written, s.source, s.node)
		if err != nil {
			return err
		}
		version := desired.NewPod(pod)
		if kept, found := unchanged[version.Revision()]; found {
			version = kept
		}
		to.pods = append(to.pods, version)
		to.addFindings("pod "+desired.FullName(pod), podspec.Review(pod))
	}
	return nil
}

func (c *contents) addResources(resources []manifest.Resource) error {
	for _, resource := range resources {
		encoded, err := json.Marshal(resource)
		if err != nil {
			return fmt.Errorf("encoding %s: %w", resource.Ref(), err)
		}
		c.resources = append(c.resources, desired.Resource{Ref: resource.Ref(), Object: resource.Object, Digest: fmt.Sprintf("%.16x", sha256.Sum256(encoded))})
		c.addFindings(resource.Ref().String(), resource.Review(nil))
	}
	return nil
}

func (c *contents) addFindings(about string, findings podspec.Findings) {
	for _, finding := range slices.Concat(findings.Refusals, findings.Warnings) {
		c.warnings = append(c.warnings, about+": "+finding)
	}
}
