package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"time"

	"berth/internal/agent/certificate"
	"berth/internal/agent/control"
	"berth/internal/agent/host/cgroup"
	"berth/internal/agent/host/node"
	"berth/internal/agent/image/imagearchive"
	"berth/internal/agent/settings"
	"berth/internal/agent/systemd"
	"berth/internal/statefile"
	"berth/lifecycle"
	"berth/podconfig"
	"berth/runtime"
	"berth/runtime/detect"
)

const (
	// runtimeTimeout is how long a reset waits for a runtime that may be starting.
	runtimeTimeout = 15 * time.Second
	// dismantleTimeout bounds the removal of the images.
	dismantleTimeout = 10 * time.Minute
)

// Reset removes every pod gracefully, and then all that Berth made on the machine.
func Reset(ctx context.Context, s settings.Settings, keepCredentials bool) error {
	if systemd.Agent.RunsAs(ctx, node.Holder(rootLock(s.Root))) {
		if err := systemd.Agent.Stop(ctx); err != nil {
			return err
		}
		defer fmt.Println("The service is stopped. It runs the manifests again after systemctl start berth-agent, or a reboot.")
	}
	finder := newFinder(s, s.Logger())
	resetOn := func(endpoint detect.Endpoint) error {
		s.Runtime = endpoint
		return withAgent(s, nil, func(a *agent) error { return a.reset(ctx, keepCredentials) })
	}
	if err := resetOn(finder.WherePodsAre(ctx)); err != nil {
		return err
	}
	// No pod of the node may be left running, whichever runtime the flags name.
	for _, endpoint := range finder.Everywhere() {
		if !finder.HoldsPods(ctx, endpoint) {
			continue
		}
		if err := resetOn(endpoint); err != nil {
			return err
		}
	}
	return nil
}

func (a *agent) reset(ctx context.Context, keepCredentials bool) error {
	if a.finder.MayHavePods() {
		if err := a.removePods(ctx); err != nil {
			return err
		}
		if err := a.dismantleRuntime(ctx); err != nil {
			return err
		}
	}
	// With every source off, this forgets their last good pods.
	if _, err := podconfig.New(a.sourceOptions()); err != nil {
		return err
	}
	// The network's own clean-up comes last, as it looks at what the firewall still holds.
	if err := errors.Join(a.dismantleIngress(), a.helper.Dismantle(ctx), a.policies.Dismantle(), a.dismantleClusterNet(), a.dismantleLocalParts(), a.network.Dismantle()); err != nil {
		return err
	}
	if !keepCredentials {
		if _, err := os.Stat(certificate.Kubeconfig(a.Root)); err == nil {
			fmt.Printf("The node's credentials go too. Before it joins again, run kubectl delete node %s.\n", a.NodeName)
		}
		if err := certificate.Remove(a.Root); err != nil {
			return err
		}
	}
	a.mentionVolumes()
	return a.removeFiles()
}

func (a *agent) removePods(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	errUnavailable := errors.New("the container runtime does not answer, so nothing was removed; start it, and run reset again")
	if last, stored := a.finder.Stored(); stored {
		errUnavailable = fmt.Errorf("%w, or if %s is gone for good, first remove %s", errUnavailable, last, detect.ChoiceFile(a.Root).Path)
	}
	go func() {
		select {
		case <-a.manager.Connected():
		case <-ctx.Done():
		case <-time.After(runtimeTimeout):
			cancel(errUnavailable)
		}
	}()
	a.skipDrains()
	switch err := a.manager.Drain(ctx); {
	case err == nil:
		return nil
	case errors.Is(context.Cause(ctx), errUnavailable):
		return errUnavailable
	}
	return errors.New("interrupted before every pod was gone; run reset again to finish")
}

// dismantleRuntime leaves every image that a container uses, whoever made that.
func (a *agent) dismantleRuntime(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, dismantleTimeout)
	defer cancel()
	var errs []error
	remove := func(reference, id string) {
		if err := a.runtime.RemoveImage(ctx, reference, id); !errors.Is(err, runtime.ErrInUse) {
			errs = append(errs, err)
		}
	}
	for _, image := range a.pulledImages.LeastRecentlyUsed() {
		remove(image.Reference, image.ID)
	}
	// Docker's images are everybody's, and an archive is often saved from the very same daemon.
	if a.runtime.Name() != runtime.Docker {
		for _, reference := range imagearchive.Imported(importedImagesPath(a.Root)) {
			if image, err := a.runtime.Image(ctx, reference); err == nil {
				remove(reference, image.ID)
			}
		}
	}
	errs = append(errs, a.runtime.Dismantle(ctx))
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("the pods are gone, but not their images: %w", err)
	}
	return a.removeCgroup(ctx)
}

// removeCgroup leaves a cgroup with another name than Berth's own, which the user may have made.
func (a *agent) removeCgroup(ctx context.Context) error {
	const own = "berth"
	if path.Clean("/"+a.CgroupRoot) != "/"+own {
		return nil
	}
	cgroup.RemoveIfEmpty(own)
	// Stopping a slice stops what is in it, such as another agent's containers.
	if node.UsesSystemd() && cgroup.IsEmpty(own+".slice") {
		if err := systemd.Unit(own + ".slice").Stop(ctx); err != nil {
			return err
		}
		// runc also makes it in the hierarchies that systemd does not manage.
		cgroup.RemoveIfEmpty(own + ".slice")
	}
	return nil
}

// removeFiles goes by name, as the root folder also holds the user's files and /run/berth those of other agents.
func (a *agent) removeFiles() error {
	var errs []error
	for _, file := range []string{
		detect.ChoiceFile(a.Root).Path, node.NamePath(a.Root), lifecycle.BaselinesPath(a.Root), extendedResourcesFile(a.Root).Path, deviceKindsFile(a.Root).Path,
		pulledImagesPath(a.Root), importedImagesPath(a.Root), imageGrantsPath(a.Root), control.SocketPath(a.Root), nameLock(a.NodeName), rootLock(a.Root),
	} {
		errs = append(errs, statefile.Remove(file))
	}
	for _, folder := range []string{
		sourcesDir(a.Root), filepath.Join(a.Root, "pods"), filepath.Join(runDir, "mounts"), sandboxDir, runDir,
	} {
		// One that is not empty stays.
		_ = os.Remove(folder)
	}
	return errors.Join(errs...)
}
