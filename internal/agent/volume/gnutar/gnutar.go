// Package gnutar runs GNU tar, as Go's cannot write sparse files, and extracts nothing by itself.
package gnutar

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

// Run reads or writes an archive, with numeric owners, ACLs and extended attributes.
func Run(ctx context.Context, input io.Reader, output io.Writer, args ...string) error {
	// SELinux labels belong to one node.
	common := []string{"--file=-", "--numeric-owner", "--acls", "--xattrs", "--xattrs-include=*", "--xattrs-exclude=security.selinux"}
	command := exec.CommandContext(ctx, "tar", append(common, args...)...)
	var complaints bytes.Buffer
	command.Env = []string{"LC_ALL=C"}
	command.Stdin = input
	command.Stdout = output
	command.Stderr = &complaints
	// It must not write on in a draft that has lost its process.
	command.SysProcAttr = &unix.SysProcAttr{Pdeathsig: unix.SIGKILL}
	if err := command.Run(); err != nil {
		return fmt.Errorf("running GNU tar: %w: %.1000s", err, strings.TrimSpace(complaints.String()))
	}
	return nil
}
