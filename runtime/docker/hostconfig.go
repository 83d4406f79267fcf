package docker

import (
	"slices"
	"strconv"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/versions"

	"berth/internal/agent/host/node"
	"berth/runtime"
)

func hostConfig(spec runtime.ContainerSpec, apiVersion string) *container.HostConfig {
	sandbox := "container:" + spec.Sandbox.ID
	pod := spec.Labels.Pod
	host := &container.HostConfig{
		NetworkMode: container.NetworkMode(sandbox),
		IpcMode:     container.IpcMode(sandbox),
		// The daemon's default driver might send the output elsewhere, or block.
		LogConfig: container.LogConfig{Type: "json-file", Config: map[string]string{
			"max-size": strconv.FormatInt(spec.Log.MaxBytes, 10), "max-file": strconv.Itoa(spec.Log.MaxFiles),
		}},
		OomScoreAdj: spec.Resources.OOMScoreAdjust,
		Resources:   resources(spec.Resources),
		// A daemon may be set to add an init process to every container.
		Init:    new(false),
		Runtime: pod.RuntimeHandler,
	}
	if pod.HostNetwork {
		host.NetworkMode, host.UTSMode = "host", "host"
	}
	if pod.HostIPC {
		host.IpcMode = container.IPCModeHost
	}
	switch {
	case pod.PIDMode == runtime.PIDsOfPod:
		host.PidMode = container.PidMode(sandbox)
	case pod.PIDMode == runtime.PIDsOfNode:
		host.PidMode = "host"
	case spec.Target != nil:
		host.PidMode = container.PidMode("container:" + spec.Target.ID)
	}
	for _, m := range spec.Mounts {
		host.Mounts = append(host.Mounts, mount.Mount{
			Type:        mount.TypeBind,
			Source:      m.Source,
			Target:      m.Target,
			ReadOnly:    m.ReadOnly,
			BindOptions: &mount.BindOptions{Propagation: mount.Propagation(m.Propagation)},
		})
	}
	confine(host, spec.Security, apiVersion)
	return host
}

func resources(limits runtime.Resources) container.Resources {
	converted := container.Resources{CPUShares: limits.CPUShares, Memory: limits.MemoryBytes, MemorySwap: limits.MemoryBytes}
	if limits.CPUQuota > 0 {
		converted.CPUQuota = limits.CPUQuota.Microseconds()
		converted.CPUPeriod = runtime.CPUPeriod.Microseconds()
	}
	return converted
}

func confine(host *container.HostConfig, security runtime.Security, apiVersion string) {
	host.Privileged = security.Privileged
	host.ReadonlyRootfs = security.ReadOnlyRoot
	for _, group := range security.Groups {
		host.GroupAdd = append(host.GroupAdd, strconv.FormatInt(group, 10))
	}
	if security.NoNewPrivileges {
		host.SecurityOpt = append(host.SecurityOpt, "no-new-privileges")
	}
	missing := node.CapabilitiesBesides(security.Capabilities)
	if security.Privileged && len(missing) == 0 {
		return
	}
	host.CapDrop = []string{"ALL"}
	host.CapAdd = security.Capabilities
	// Docker 20.10 does not know the newest capabilities by name, so a set that is nearly all is given by what it lacks.
	// Later releases refuse to drop one that the node lacks.
	if versions.LessThan(apiVersion, "1.42") && len(missing) < len(security.Capabilities) && !slices.Contains(missing, "CAP_BPF") {
		host.CapAdd, host.CapDrop = []string{"ALL"}, missing
	}
	// Its privileged mode fails where the node itself lacks a capability, so there it is built from its parts. /sys stays read-only.
	if security.Privileged {
		host.Privileged = false
		host.MaskedPaths = []string{}
		host.ReadonlyPaths = []string{}
		host.Devices = []container.DeviceMapping{{PathOnHost: "/dev", PathInContainer: "/dev", CgroupPermissions: "rwm"}}
		host.DeviceCgroupRules = []string{"a *:* rwm"}
		security.Seccomp = runtime.Profile{}
		security.AppArmor = runtime.Profile{}
	}
	for kind, profile := range map[string]runtime.Profile{"seccomp": security.Seccomp, "apparmor": security.AppArmor} {
		switch {
		case profile.Custom != "":
			host.SecurityOpt = append(host.SecurityOpt, kind+"="+profile.Custom)
		case !profile.RuntimeDefault:
			host.SecurityOpt = append(host.SecurityOpt, kind+"=unconfined")
		}
	}
}
