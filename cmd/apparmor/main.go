// Command apparmor is berth-apparmor: it loads containerd's default AppArmor profile under a name. The agent runs it once after each boot.
//
// The profile is a text/template. In a program that executes one, the linker must keep every exported method, which would make the agent a fifth larger.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/containerd/containerd/v2/contrib/apparmor"
)

func main() {
	if len(os.Args) != 2 || strings.HasPrefix(os.Args[1], "-") {
		fmt.Fprintln(os.Stderr, "berth-apparmor NAME loads the containers' default AppArmor profile. berth-agent runs it when it needs to.")
		os.Exit(2)
	}
	if err := apparmor.LoadDefaultProfile(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
