package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"berth/runtime"
	"berth/runtime/internal/podcgroup"
)

// daemon is what follows from Docker's settings, which change only when it restarts.
type daemon struct {
	cgroups  *podcgroup.Tree
	shutdown shutdownOrder
	seLinux  bool
	// cdi means that Docker reads CDI files itself.
	cdi      bool
	root     string
	runtimes []string
}

func (r *Runtime) daemon(ctx context.Context) (*daemon, error) {
	if known := r.known.Load(); known != nil {
		return known, nil
	}
	info, err := r.client().Info(ctx)
	if err != nil {
		return nil, classify(err)
	}
	systemd := info.CgroupDriver == "systemd"
	found := &daemon{
		cgroups:  podcgroup.New(r.options.Cgroups, systemd),
		seLinux:  slices.Contains(info.SecurityOptions, "name=selinux"),
		cdi:      len(info.CDISpecDirs) > 0,
		root:     info.DockerRootDir,
		runtimes: slices.Collect(maps.Keys(info.Runtimes)),
	}
	if systemd {
		found.shutdown.unitsDir = runtimeUnitsDir
	}
	// Pods that start together must share one tree.
	r.known.CompareAndSwap(nil, found)
	return cmp.Or(r.known.Load(), found), nil
}

// check fails for a pod that this daemon cannot run as it asks.
func (d *daemon) check(pod runtime.PodLabels) error {
	if pod.UserNamespace {
		return errors.New("hostUsers is false, and Docker cannot give one pod a user namespace; run the agent with --runtime=containerd")
	}
	if handler := pod.RuntimeHandler; handler != "" && !slices.Contains(d.runtimes, handler) {
		return fmt.Errorf(`the node has no runtime handler %q; add it to "runtimes" in /etc/docker/daemon.json`, handler)
	}
	return nil
}

// labelOptions leaves the label to Docker unless the pod has asked for one.
func (d *daemon) labelOptions(wanted *runtime.SELinux) (options []string, err error) {
	if wanted == nil {
		return nil, nil
	}
	if !d.seLinux {
		return nil, errors.New(`the pod has seLinuxOptions, which Docker would ignore; set "selinux-enabled": true in /etc/docker/daemon.json`)
	}
	for _, option := range wanted.Options() {
		options = append(options, "label="+option)
	}
	return options, nil
}
