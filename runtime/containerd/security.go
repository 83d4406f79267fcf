package containerd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/containerd/containerd/v2/contrib/seccomp"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/opencontainers/selinux/go-selinux"
	"github.com/opencontainers/selinux/go-selinux/label"

	"berth/internal/agent/host/node"
	"berth/runtime"
)

const defaultAppArmorProfile = "berth-default"

// confinement lists its options in a fixed order: the default seccomp profile depends on the capabilities.
func (r *Runtime) confinement(ctx context.Context, security runtime.Security) ([]oci.SpecOpts, error) {
	options := []oci.SpecOpts{oci.WithCapabilities(security.Capabilities)}
	if !security.NoNewPrivileges {
		options = append(options, oci.WithNewPrivileges)
	}
	if security.ReadOnlyRoot {
		options = append(options, oci.WithRootFSReadonly())
	}
	if security.UnmaskedProc {
		options = append(options, oci.WithMaskedPaths(nil), oci.WithReadonlyPaths(nil))
	}
	if security.Privileged {
		return append(options, oci.WithPrivileged, oci.WithHostDevices, oci.WithAllDevicesAllowed), nil
	}
	if security.AppArmor.RuntimeDefault {
		if err := r.loadDefaultAppArmorProfile(ctx); err != nil {
			return nil, fmt.Errorf("loading the default AppArmor profile: %w", err)
		}
		security.AppArmor.Custom = defaultAppArmorProfile
	}
	options = append(options, oci.WithApparmorProfile(security.AppArmor.Custom))
	switch {
	case security.Seccomp.RuntimeDefault:
		options = append(options, seccomp.WithDefaultProfile())
	case security.Seccomp.Custom != "":
		options = append(options, func(_ context.Context, _ oci.Client, _ *containers.Container, s *specs.Spec) error {
			return json.Unmarshal([]byte(security.Seccomp.Custom), &s.Linux.Seccomp)
		})
	}
	return options, nil
}

func (r *Runtime) loadDefaultAppArmorProfile(ctx context.Context) error {
	r.loadingAppArmor.Lock()
	defer r.loadingAppArmor.Unlock()
	return node.LoadAppArmorProfile(ctx, defaultAppArmorProfile)
}

// seLinuxLabels are those of a container's processes and files. As on other runtimes, one that shares the node's processes or IPC has none unless it asks.
func seLinuxLabels(pod runtime.PodLabels, security runtime.Security) (process, files string, err error) {
	sharesNode := pod.HostIPC || pod.PIDMode == runtime.PIDsOfNode
	if pod.SELinuxLevel == "" || security.Privileged || sharesNode && security.SELinux == nil {
		return "", "", nil
	}
	process, files, err = label.InitLabels(cmp.Or(security.SELinux, &runtime.SELinux{Level: pod.SELinuxLevel}).Options())
	if err != nil {
		return "", "", fmt.Errorf("making the SELinux label: %w", err)
	}
	// The library would otherwise remember each level for ever.
	selinux.ReleaseLabel(process)
	return process, files, nil
}
