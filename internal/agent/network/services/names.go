package services

import (
	"context"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/network/clustercache"
	"berth/internal/backoff"
	"berth/internal/helper/names"
)

// NameServer is the helper, which answers DNS.
type NameServer interface {
	// SetNames returns a channel that is closed once the settings are in force, or have failed.
	SetNames(names.Settings) (tried <-chan struct{}, err error)
	Journal() *names.Journal
}

// NameConfigurer gives the helper its settings. One goroutine uses it.
type NameConfigurer struct {
	Helper NameServer
	// Configured is called once the helper has been handed new settings.
	Configured func()
	Log        *slog.Logger
	// Failure is the message for the log.
	Failure string

	last     names.Settings
	failures int
}

// Configure returns true once the helper has tried the settings. After a failure it returns false, when it is time to try again.
func (c *NameConfigurer) Configure(ctx context.Context, settings names.Settings) bool {
	if reflect.DeepEqual(settings, c.last) {
		return true
	}
	tried, err := c.Helper.SetNames(settings)
	if err != nil {
		c.failures++
		WarnNowAndThen(c.Log, c.failures, c.Failure, err)
		_ = backoff.Wait(ctx, RetryPolicy().Delay(c.failures))
		return false
	}
	c.failures, c.last = 0, settings
	c.Configured()
	select {
	case <-ctx.Done():
	case <-tried:
	}
	return true
}

// KeepJournal passes each change of a cache on to the helper, until ctx ends. The channel that freshness returns is closed when that changes.
func KeepJournal(ctx context.Context, cache *clustercache.Cache, journal *names.Journal, log *slog.Logger, freshness func() (Freshness, <-chan struct{})) {
	changes := cache.Track()
	defer changes.Stop()
	defer journal.Close()
	inherited := journal.Exists()
	for failures := 0; backoff.Wait(ctx, RetryPolicy().Delay(failures)) == nil; {
		cacheMoved := cache.Moved()
		fresh, freshnessMoved := freshness()
		if fresh == Live || fresh == Stored && !inherited {
			if err := writeChanges(journal, changes); err != nil {
				failures++
				WarnNowAndThen(log, failures, "cannot update the names of Services", err)
				continue
			}
			failures = 0
		}
		select {
		case <-ctx.Done():
		case <-cacheMoved:
		case <-freshnessMoved:
		}
	}
}

func writeChanges(journal *names.Journal, changes *clustercache.Changes) error {
	anew := journal.NeedsRewrite()
	entries, _ := changes.Take(anew)
	var services []names.Service
	for _, entry := range entries {
		services = append(services, namesOf(entry))
	}
	if anew {
		return journal.Rewrite(services)
	}
	return journal.Append(services)
}

func namesOf(entry clustercache.Entry) names.Service {
	service := names.Service{Key: names.Key(entry.Key), Deleted: entry.Service == nil}
	if service.Deleted {
		return service
	}
	spec := &entry.Service.Spec
	if spec.Type == v1.ServiceTypeExternalName {
		service.ExternalName = spec.ExternalName
	}
	service.Headless = spec.ClusterIP == v1.ClusterIPNone
	for _, ip := range append([]string{spec.ClusterIP}, spec.ClusterIPs...) {
		if address, err := netip.ParseAddr(ip); err == nil && !slices.Contains(service.ClusterIPs, address) {
			service.ClusterIPs = append(service.ClusterIPs, address)
		}
	}
	for _, port := range spec.Ports {
		service.Ports = append(service.Ports, names.Port{Name: port.Name, Protocol: string(port.Protocol), Number: uint16(port.Port)})
	}
	for _, slice := range entry.Slices {
		var ready names.Slice
		for _, port := range slice.Ports {
			if port.Port != nil && service.Headless {
				ready.Ports = append(ready.Ports, names.Port{
					Name:     ptr.Deref(port.Name, ""),
					Protocol: string(ptr.Deref(port.Protocol, v1.ProtocolTCP)),
					Number:   uint16(*port.Port),
				})
			}
		}
		for _, endpoint := range slice.Endpoints {
			if !clustercache.Ready(endpoint) {
				continue
			}
			if address, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil {
				ready.Endpoints = append(ready.Endpoints, names.Endpoint{Address: address, Hostname: ptr.Deref(endpoint.Hostname, "")})
			}
		}
		if len(ready.Endpoints) > 0 {
			service.Slices = append(service.Slices, ready)
		}
	}
	return service
}
