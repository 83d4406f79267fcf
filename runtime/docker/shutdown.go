package docker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/types"
)

// runtimeUnitsDir holds systemd's configuration until the next boot.
const runtimeUnitsDir = "/run/systemd/system"

// shutdownOrder keeps systemd from signalling containers at shutdown before their hooks have run. It stops every slice then,
// even a transient one without default dependencies, and so each scope in it.
//
// Each scope gets a drop-in of its own, as Docker names those of other people's containers alike.
type shutdownOrder struct {
	// unitsDir is "" unless Docker uses systemd's driver.
	unitsDir string
}

func (o shutdownOrder) dropIn(uid, id string) string {
	return filepath.Join(o.unitsDir, "docker-"+id+".scope.d", "berth-"+uid+".conf")
}

// add must come before the container's start. systemd then needs no reload.
func (o shutdownOrder) add(uid types.UID, id string) error {
	if o.unitsDir == "" {
		return nil
	}
	path := o.dropIn(string(uid), id)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte("[Unit]\nBefore=berth-shutdown.service\n"), 0o644)); err != nil {
		return fmt.Errorf("ordering the container's stop at shutdown: %w", err)
	}
	return nil
}

func (o shutdownOrder) removeContainer(id string) error { return o.remove(o.dropIn("*", id)) }

// removePod also finds those of its sandbox, and of containers that someone else has removed.
func (o shutdownOrder) removePod(uid types.UID) error { return o.remove(o.dropIn(string(uid), "*")) }

func (o shutdownOrder) remove(pattern string) error {
	if o.unitsDir == "" {
		return nil
	}
	paths, err := filepath.Glob(pattern)
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(filepath.Dir(path)))
	}
	if err != nil {
		return fmt.Errorf("removing a container's drop-in for systemd: %w", err)
	}
	return nil
}
