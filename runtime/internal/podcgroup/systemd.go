package podcgroup

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"berth/internal/agent/host/cgroup"
	"berth/runtime"
)

// withSystemd uses its private socket, which needs no D-Bus daemon. No connection stays, as each gets all of systemd's signals.
func withSystemd(ctx context.Context, use func(*systemd.Conn) error) error {
	connection, err := systemd.NewSystemdConnectionContext(ctx)
	if err != nil {
		return fmt.Errorf("connecting to systemd: %w", err)
	}
	defer connection.Close()
	return use(connection)
}

// applyToSlice makes a transient one, which leaves no file when it is stopped.
func applyToSlice(ctx context.Context, slice string, wanted limits) error {
	properties := propertiesOf(wanted)
	return withSystemd(ctx, func(connection *systemd.Conn) error {
		ended := make(chan string, 1)
		accounting := []systemd.Property{property("MemoryAccounting", true), property("TasksAccounting", true)}
		_, err := connection.StartTransientUnitContext(ctx, slice, "replace", append(accounting, properties...), ended)
		if isError(err, "UnitExists") {
			err = connection.SetUnitPropertiesContext(ctx, slice, true, properties...)
			if err == nil {
				_, err = connection.StartUnitContext(ctx, slice, "replace", ended)
			}
		}
		return awaitJob(ctx, "starting "+slice, ended, err)
	})
}

func changeSlice(ctx context.Context, slice string, wanted limits) error {
	return withSystemd(ctx, func(connection *systemd.Conn) error {
		if err := connection.SetUnitPropertiesContext(ctx, slice, true, propertiesOf(wanted)...); err != nil {
			return fmt.Errorf("changing %s: %w", slice, err)
		}
		return nil
	})
}

func stopSlice(ctx context.Context, slice string) error {
	return withSystemd(ctx, func(connection *systemd.Conn) error {
		ended := make(chan string, 1)
		_, err := connection.StopUnitContext(ctx, slice, "replace", ended)
		if isError(err, "NoSuchUnit") {
			return nil
		}
		return awaitJob(ctx, "stopping "+slice, ended, err)
	})
}

// LookUpUnit has systemd search its folders for a unit, which need not exist. It starts nothing.
func LookUpUnit(ctx context.Context, unit string) error {
	return withSystemd(ctx, func(connection *systemd.Conn) error {
		if _, err := connection.ListUnitsByNamesContext(ctx, []string{unit}); err != nil {
			return fmt.Errorf("looking up %s: %w", unit, err)
		}
		return nil
	})
}

func awaitJob(ctx context.Context, doing string, ended <-chan string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	select {
	case result := <-ended:
		if result != "done" {
			return fmt.Errorf("%s: systemd's job has the result %q", doing, result)
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%s: %w", doing, ctx.Err())
	}
}

func isError(err error, name string) bool {
	answer, fromSystemd := errors.AsType[dbus.Error](err)
	return fromSystemd && answer.Name == "org.freedesktop.systemd1."+name
}

func property[Value bool | uint64](name string, value Value) systemd.Property {
	return systemd.Property{Name: name, Value: dbus.MakeVariant(value)}
}

func propertiesOf(wanted limits) (properties []systemd.Property) {
	add := func(name string, value int64) {
		switch value {
		case 0:
		case unlimited:
			properties = append(properties, property(name, uint64(math.MaxUint64)))
		default:
			properties = append(properties, property(name, uint64(value)))
		}
	}
	if cgroup.Unified() {
		add("CPUWeight", wanted.weight)
		add("MemoryMax", wanted.memory)
	} else {
		add("CPUShares", wanted.weight)
		add("MemoryLimit", wanted.memory)
	}
	perSecond := wanted.quota
	if perSecond != unlimited {
		// systemd stores whole percents, and runc rounds each container's quota up to one.
		const percent = 10_000
		perSecond = (perSecond*int64(time.Second/runtime.CPUPeriod) + percent - 1) / percent * percent
	}
	add("CPUQuotaPerSecUSec", perSecond)
	add("TasksMax", wanted.pids)
	return properties
}
