package node

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/capability"
	"golang.org/x/sys/unix"

	"berth/internal/agent/host/cgroup"
)

// Powers are what the node can do for a container. In a nested container, root lacks some.
type Powers struct {
	// Capabilities are named as in CAP_CHOWN.
	Capabilities []string
	// MinOOMScoreAdjust is the lowest value that can be set.
	MinOOMScoreAdjust int
	AppArmor          bool
	// MissingControllers are the cgroup controllers that the kernel does not offer.
	MissingControllers []string
}

// FindPowers takes the agent's own powers for those of the runtime.
func FindPowers() Powers {
	powers := Powers{MinOOMScoreAdjust: -1000}
	for _, known := range capability.ListKnown() {
		if held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, uintptr(known), 0, 0, 0); err == nil && held == 1 {
			powers.Capabilities = append(powers.Capabilities, capabilityName(known))
		}
	}
	if !slices.Contains(powers.Capabilities, "CAP_SYS_RESOURCE") {
		own, _ := strconv.Atoi(readText("/proc/self/oom_score_adj"))
		powers.MinOOMScoreAdjust = max(own, 0)
	}
	// The runtimes use AppArmor only where they can also load a profile.
	_, noParser := os.Stat("/sbin/apparmor_parser")
	_, noInterface := os.Stat("/sys/kernel/security/apparmor")
	powers.AppArmor = readText("/sys/module/apparmor/parameters/enabled") == "Y" && noParser == nil && noInterface == nil
	powers.MissingControllers, _ = cgroup.Lacking()
	return powers
}

// IsCapability reports whether Linux has a capability of that name.
func IsCapability(name string) bool {
	return slices.ContainsFunc(capability.ListKnown(), func(known capability.Cap) bool { return capabilityName(known) == name })
}

// CapabilitiesBesides lists the kernel's capabilities that are not in a set.
func CapabilitiesBesides(set []string) (others []string) {
	// A kernel that cannot be asked has none to list.
	supported, _ := capability.ListSupported()
	for _, c := range supported {
		if !slices.Contains(set, capabilityName(c)) {
			others = append(others, capabilityName(c))
		}
	}
	return others
}

func capabilityName(c capability.Cap) string { return "CAP_" + strings.ToUpper(c.String()) }

// UsesSystemd reports whether systemd is the machine's init.
func UsesSystemd() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}

// readText gives "" for a file that cannot be read.
func readText(path string) string {
	content, _ := os.ReadFile(path)
	return strings.TrimSpace(string(content))
}
