package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/desired"
	"berth/internal/agent/podenv"
	"berth/internal/api/podspec"
)

// projection describes any configMap, secret or downwardAPI volume as a projected one. It is nil for other volumes.
func projection(volume v1.Volume) *v1.ProjectedVolumeSource {
	single := func(mode *int32, source v1.VolumeProjection) *v1.ProjectedVolumeSource {
		return &v1.ProjectedVolumeSource{DefaultMode: mode, Sources: []v1.VolumeProjection{source}}
	}
	if s := volume.ConfigMap; s != nil {
		return single(s.DefaultMode, v1.VolumeProjection{ConfigMap: &v1.ConfigMapProjection{
			LocalObjectReference: s.LocalObjectReference,
			Items:                s.Items,
			Optional:             s.Optional,
		}})
	}
	if s := volume.Secret; s != nil {
		name := v1.LocalObjectReference{Name: s.SecretName}
		return single(s.DefaultMode, v1.VolumeProjection{Secret: &v1.SecretProjection{LocalObjectReference: name, Items: s.Items, Optional: s.Optional}})
	}
	if s := volume.DownwardAPI; s != nil {
		return single(s.DefaultMode, v1.VolumeProjection{DownwardAPI: &v1.DownwardAPIProjection{Items: s.Items}})
	}
	return volume.Projected
}

// mountedProjections lists the projected volumes that a container mounts.
func mountedProjections(pod *v1.Pod) []v1.Volume {
	return slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(volume v1.Volume) bool {
		return projection(volume) == nil || !isMounted(&pod.Spec, volume.Name)
	})
}

// HasProjections reports whether Refresh has anything to do for the pod.
func HasProjections(pod *v1.Pod) bool { return len(mountedProjections(pod)) > 0 }

// CheckProjections says what is missing for the pod's projected volumes. It changes nothing.
func CheckProjections(sources podenv.Sources) error {
	for _, volume := range mountedProjections(sources.Pod) {
		if _, err := project(sources, projection(volume)); err != nil {
			return fmt.Errorf("volume %s: %w", volume.Name, err)
		}
	}
	return nil
}

// Refresh brings the pod's projected volumes up to date. One whose source is missing keeps its files.
func (f Folder) Refresh(sources podenv.Sources) error {
	// An optional object that a partly read source lacks may not be missing at all.
	sources.RequireAll = sources.Config.State() == desired.ConfigPartial
	var errs []error
	for _, volume := range mountedProjections(sources.Pod) {
		if _, err := f.prepareVolume(sources, volume); err != nil {
			errs = append(errs, fmt.Errorf("volume %s: %w", volume.Name, err))
		}
	}
	return errors.Join(errs...)
}

type projectedFile struct {
	content []byte
	mode    fs.FileMode
}

// projector collects a volume's files by path.
type projector struct {
	podenv.Sources
	defaultMode int32
	files       map[string]projectedFile
}

func project(sources podenv.Sources, volume *v1.ProjectedVolumeSource) (map[string]projectedFile, error) {
	p := projector{sources, ptr.Deref(volume.DefaultMode, v1.ProjectedVolumeSourceDefaultMode), map[string]projectedFile{}}
	for _, source := range volume.Sources {
		var err error
		switch {
		case source.ConfigMap != nil:
			err = p.object(podspec.KindConfigMap, source.ConfigMap.Name, source.ConfigMap.Items, source.ConfigMap.Optional)
		case source.Secret != nil:
			err = p.object(podspec.KindSecret, source.Secret.Name, source.Secret.Items, source.Secret.Optional)
		case source.DownwardAPI != nil:
			err = p.downward(source.DownwardAPI.Items)
		case source.ServiceAccountToken != nil:
			var token string
			token, err = p.Config.Token(source.ServiceAccountToken)
			p.add(source.ServiceAccountToken.Path, []byte(token), nil)
		}
		if err != nil {
			return nil, err
		}
	}
	return p.files, nil
}

func (p projector) add(name string, content []byte, mode *int32) {
	p.files[path.Clean(name)] = projectedFile{content, fs.FileMode(ptr.Deref(mode, p.defaultMode))}
}

func (p projector) object(kind, name string, items []v1.KeyToPath, optional *bool) error {
	object, err := p.Object(kind, name, optional)
	if object == nil {
		return err
	}
	data := maps.Clone(object.Data)
	maps.Copy(data, object.Binary)
	if len(items) == 0 {
		for key, content := range data {
			p.add(key, content, nil)
		}
	}
	for _, item := range items {
		if content, present := data[item.Key]; present {
			p.add(item.Path, content, item.Mode)
		} else if !ptr.Deref(optional, false) {
			return object.MissingKey(item.Key)
		}
	}
	return nil
}

func (p projector) downward(items []v1.DownwardAPIVolumeFile) error {
	for _, item := range items {
		value, err := p.Downward("", item.FieldRef, item.ResourceFieldRef)
		if err != nil {
			return err
		}
		p.add(item.Path, []byte(value), item.Mode)
	}
	return nil
}
