package node

import (
	"maps"
	"runtime"
	"runtime/debug"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Labels adds to the given labels those that every node has.
func Labels(name string, extra map[string]string) map[string]string {
	// A name may be longer than a label's value.
	hostname := strings.TrimRight(name[:min(len(name), validation.LabelValueMaxLength)], ".-")
	labels := map[string]string{v1.LabelHostname: hostname, v1.LabelOSStable: runtime.GOOS, v1.LabelArchStable: runtime.GOARCH}
	maps.Copy(labels, extra)
	return labels
}

// Info describes the machine, but for its container runtime. What cannot be read stays empty.
func Info() v1.NodeSystemInfo {
	info := v1.NodeSystemInfo{
		MachineID:       machineID(),
		SystemUUID:      readText("/sys/class/dmi/id/product_uuid"),
		BootID:          readText("/proc/sys/kernel/random/boot_id"),
		KernelVersion:   readText("/proc/sys/kernel/osrelease"),
		OperatingSystem: runtime.GOOS,
		Architecture:    runtime.GOARCH,
		KubeletVersion:  apiVersion(),
	}
	for line := range strings.Lines(readText("/etc/os-release")) {
		if name, found := strings.CutPrefix(line, "PRETTY_NAME="); found {
			info.OSImage = strings.Trim(name, "\"'\r\n")
		}
	}
	return info
}

// apiVersion is the Kubernetes release whose types the program has. Their module calls 1.N.M v0.N.M.
func apiVersion() string {
	if build, known := debug.ReadBuildInfo(); known {
		for _, module := range build.Deps {
			if module.Path == "k8s.io/api" {
				return "v1." + strings.TrimPrefix(module.Version, "v0.") + "+berth"
			}
		}
	}
	return ""
}
