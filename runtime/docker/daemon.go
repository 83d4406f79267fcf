package docker

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"berth/runtime"
	"berth/runtime/internal/podcgroup"
)

// daemon is what follows from Docker's settings, which change only when it restarts.
type daemon struct {
	cgroups *podcgroup.Tree
	seLinux bool
}

func (r *Runtime) daemon(ctx context.Context) (*daemon, error) {
	if known := r.known.Load(); known != nil {
		return known, nil
	}
	info, err := r.client().Info(ctx)
	if err != nil {
		return nil, classify(err)
	}
	found := &daemon{
		cgroups: podcgroup.New(r.options.Cgroups, info.CgroupDriver == "systemd"),
		seLinux: slices.Contains(info.SecurityOptions, "name=selinux"),
	}
	// Pods that start together must share one tree.
	r.known.CompareAndSwap(nil, found)
	return cmp.Or(r.known.Load(), found), nil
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
