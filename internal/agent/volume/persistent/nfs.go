package persistent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/volume"
)

// nfsMountTimeout ends one attempt, so that the pod says why it waits.
const nfsMountTimeout = 30 * time.Second

func exportOf(source *v1.NFSVolumeSource) string {
	if address, err := netip.ParseAddr(source.Server); err == nil && address.Is6() {
		return "[" + source.Server + "]:" + source.Path
	}
	return source.Server + ":" + source.Path
}

// mountNFS also asks the server of an earlier mount for an answer, as the runtime would hang on one that gives none.
func (m *Mounter) mountNFS(ctx context.Context, r request, source *v1.NFSVolumeSource, options []string) error {
	r.use.Kind = volume.KindNFS
	r.use.Path = r.folder.NFSDir(r.use.Volume)
	r.use.ReadOnly = r.use.ReadOnly || source.ReadOnly
	// The table of mounts answers without the server.
	mounts, err := mountinfo.GetMounts(mountinfo.SingleEntryFilter(r.use.Path))
	if err != nil {
		return fmt.Errorf("looking for an earlier mount: %w", err)
	}
	if len(mounts) == 0 {
		if err := m.hold(r); err != nil {
			return err
		}
		if r.use.ReadOnly {
			options = append(slices.Clip(options), "ro")
		}
		if err := runMountNFS(ctx, exportOf(source), r.use.Path, options); err != nil {
			return err
		}
	}
	if _, err := m.Monitor.statfs(ctx, r.use.Path); err != nil {
		return fmt.Errorf("%s: %w", exportOf(source), err)
	}
	r.use.Ready = true
	return m.hold(r)
}

func runMountNFS(ctx context.Context, export, target string, options []string) error {
	if err := os.MkdirAll(target, 0o700); err != nil {
		return fmt.Errorf("making the mount point: %w", err)
	}
	// The program takes its two arguments by their place, and its options after them.
	if strings.HasPrefix(export, "-") {
		return fmt.Errorf("%q cannot be an NFS export; check the server", export)
	}
	attempt, cancel := context.WithTimeout(ctx, nfsMountTimeout)
	defer cancel()
	// Berth does the retries. Unlike mount, this program is itself the one that waits, so a kill ends the attempt.
	command := exec.CommandContext(attempt, "mount.nfs", export, target, "-o", strings.Join(slices.Concat(options, []string{"fg", "retry=0"}), ","))
	command.SysProcAttr = &unix.SysProcAttr{Pdeathsig: unix.SIGKILL}
	command.WaitDelay = time.Second
	output, err := command.CombinedOutput()
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("the node lacks mount.nfs; install nfs-common, or nfs-utils")
	case attempt.Err() != nil:
		return fmt.Errorf("mounting %s: the server has not answered in %s", export, nfsMountTimeout)
	}
	return fmt.Errorf("mounting %s: %s", export, strings.Join(strings.Fields(string(output)), " "))
}
