package node

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// AppArmorProgram must be beside the agent on a machine that has AppArmor and containerd.
const AppArmorProgram = "berth-apparmor"

// LoadAppArmorProfile gives the kernel containerd's default profile under a name, unless it has one of that name.
func LoadAppArmorProfile(ctx context.Context, name string) error {
	loaded, err := os.ReadFile("/sys/kernel/security/apparmor/profiles")
	if err != nil {
		return fmt.Errorf("listing the profiles: %w", err)
	}
	if strings.Contains("\n"+string(loaded), "\n"+name+" ") {
		return nil
	}
	program, err := FindProgram(AppArmorProgram)
	if err != nil {
		return err
	}
	if output, err := exec.CommandContext(ctx, program, name).CombinedOutput(); err != nil {
		return fmt.Errorf("running %s: %w: %s", program, err, strings.TrimSpace(string(output)))
	}
	return nil
}
