package cdi

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"
	specs "tags.cncf.io/container-device-interface/specs-go"

	"berth/internal/api/podspec"
)

// The limits on one file.
const (
	maxFileBytes = 4 << 20
	maxDevices   = 1000
)

// deviceName leaves out the commas that separate names.
var deviceName = regexp.MustCompile(`^[0-9A-Za-z][-_.:0-9A-Za-z]*$`)

// description is a device as one file has it.
type description struct {
	name string
	own  specs.ContainerEdits
	// shared is the same for all devices of the file.
	shared *specs.ContainerEdits
}

func (d description) isAll() bool { return strings.HasSuffix(d.name, "=all") }

// IsSpecFile goes by the name.
func IsSpecFile(name string) bool {
	return !strings.HasPrefix(name, ".") && slices.Contains([]string{".json", ".yaml", ".yml"}, strings.ToLower(filepath.Ext(name)))
}

// read keeps the order of the files.
func (s Specs) read() (described []description, err error) {
	var errs []error
	places := map[string]int{}
	for _, dir := range s.Dirs {
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, fmt.Errorf("listing the CDI files: %w", err))
		}
		for _, entry := range entries {
			if !IsSpecFile(entry.Name()) {
				continue
			}
			path := filepath.Join(dir, entry.Name())
			spec, err := readSpec(path)
			if err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", path, err))
				continue
			}
			for _, device := range spec.Devices {
				name := spec.Kind + "=" + device.Name
				if _, known := places[name]; !known {
					places[name] = len(described)
					described = append(described, description{})
				}
				described[places[name]] = description{name: name, own: device.ContainerEdits, shared: &spec.ContainerEdits}
			}
		}
	}
	return described, errors.Join(errs...)
}

func readSpec(path string) (*specs.Spec, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxFileBytes) {
		return nil, fmt.Errorf("it must be a file of at most %d MiB", maxFileBytes>>20)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading it: %w", err)
	}
	spec := &specs.Spec{}
	if err := yaml.UnmarshalStrict(content, spec); err != nil {
		return nil, fmt.Errorf("reading it: %w", err)
	}
	if !podspec.IsExtended(v1.ResourceName(spec.Kind)) || len(validation.IsQualifiedName(spec.Kind)) > 0 {
		return nil, fmt.Errorf("kind is %q; write it as vendor.com/class", spec.Kind)
	}
	if len(spec.Devices) > maxDevices {
		return nil, fmt.Errorf("it has over %d devices", maxDevices)
	}
	if err := check(spec.ContainerEdits); err != nil {
		return nil, fmt.Errorf("containerEdits.%w", err)
	}
	for i, device := range spec.Devices {
		if !deviceName.MatchString(device.Name) {
			return nil, fmt.Errorf("devices[%d].name is %q; use letters, digits and -_.: only", i, device.Name)
		}
		if err := check(device.ContainerEdits); err != nil {
			return nil, fmt.Errorf("devices[%d].containerEdits.%w", i, err)
		}
	}
	return spec, nil
}

// check refuses what Berth would not apply.
func check(edits specs.ContainerEdits) error {
	stages := []string{"prestart", "createRuntime", "createContainer", "startContainer", "poststart", "poststop"}
	badNode := func(node *specs.DeviceNode) bool {
		return node == nil || !filepath.IsAbs(node.Path) || !filepath.IsAbs(cmp.Or(node.HostPath, "/")) || strings.Trim(node.Permissions, "rwm") != ""
	}
	badMount := func(mount *specs.Mount) bool {
		return mount == nil || !filepath.IsAbs(mount.HostPath) || !filepath.IsAbs(mount.ContainerPath) || !slices.Contains([]string{"", "bind", "none"}, mount.Type)
	}
	badHook := func(hook *specs.Hook) bool {
		return hook == nil || !filepath.IsAbs(hook.Path) || !slices.Contains(stages, hook.HookName)
	}
	switch {
	case len(edits.NetDevices) > 0:
		return errors.New("netDevices is not supported; use hostNetwork")
	case edits.IntelRdt != nil:
		return errors.New("intelRdt is not supported; remove it")
	case slices.ContainsFunc(edits.Env, func(entry string) bool { return strings.Index(entry, "=") < 1 }):
		return errors.New("env needs NAME=VALUE in each entry")
	case slices.ContainsFunc(edits.DeviceNodes, badNode):
		return errors.New("deviceNodes needs absolute paths, and permissions of r, w and m")
	case slices.ContainsFunc(edits.Mounts, badMount):
		return errors.New("mounts needs bind mounts with absolute paths")
	case slices.ContainsFunc(edits.Hooks, badHook):
		return errors.New("hooks needs absolute paths, and a hookName of " + strings.Join(stages, ", "))
	}
	return nil
}
