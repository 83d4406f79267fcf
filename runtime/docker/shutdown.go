package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/runtime/internal/podcgroup"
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
	// changing keeps one change of the folder from resetting the time that another has just given it.
	changing sync.Mutex
}

func (o *shutdownOrder) dropIn(uid, id string) string {
	return filepath.Join(o.unitsDir, "docker-"+id+".scope.d", "berth-"+uid+".conf")
}

// add must come before the container's start.
func (o *shutdownOrder) add(ctx context.Context, uid types.UID, id string) error {
	if o.unitsDir == "" {
		return nil
	}
	o.changing.Lock()
	defer o.changing.Unlock()
	err := o.write(uid, id)
	if err == nil {
		// systemd looks for drop-ins in a cached listing. Making a scope does not renew that, but looking up an unknown service does.
		err = podcgroup.LookUpUnit(ctx, "berth-"+id+".service")
	}
	if err != nil {
		return fmt.Errorf("ordering the container's stop at shutdown: %w", err)
	}
	return nil
}

func (o *shutdownOrder) write(uid types.UID, id string) error {
	path := o.dropIn(string(uid), id)
	return errors.Join(
		os.MkdirAll(filepath.Dir(path), 0o755),
		os.WriteFile(path, []byte("[Unit]\nBefore=berth-shutdown.service\n"), 0o644),
		// systemd goes by the folder's time, which the kernel would leave the same for two changes within a tick.
		os.Chtimes(o.unitsDir, time.Time{}, time.Now()),
	)
}

func (o *shutdownOrder) removeContainer(id string) error { return o.remove(o.dropIn("*", id)) }

// removePod also finds those of its sandbox, and of containers that someone else has removed.
func (o *shutdownOrder) removePod(uid types.UID) error { return o.remove(o.dropIn(string(uid), "*")) }

func (o *shutdownOrder) remove(pattern string) error {
	if o.unitsDir == "" {
		return nil
	}
	o.changing.Lock()
	defer o.changing.Unlock()
	paths, err := filepath.Glob(pattern)
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(filepath.Dir(path)))
	}
	if err != nil {
		return fmt.Errorf("removing a container's drop-in for systemd: %w", err)
	}
	return nil
}
