package firewalld

import (
	"context"
	"errors"
	"slices"
	"strings"
)

// ErrNeedsReload is the administrator's to resolve.
var ErrNeedsReload = errors.New("firewalld rejects pod traffic until it has loaded Berth's policies, and a reload would change its other rules; " +
	"make those permanent if you need them, and run firewall-cmd --reload")

// reload is the only way to add a policy. It would undo every change that is not permanent, such as an opened port or Podman's
// networks, and bring in permanent ones that the administrator has not loaded. So it is done only if there are none.
func reload(ctx context.Context) error {
	sets, err := command(ctx, "--get-ipsets")
	if err != nil {
		return err
	}
	listings := [][]string{{"--list-all-zones"}, {"--list-all-policies"}, {"--direct", "--get-all-rules"}}
	for _, set := range strings.Fields(sets) {
		if set != nodesSet {
			listings = append(listings, []string{"--ipset=" + set, "--get-entries"})
		}
	}
	var zones string
	for i, listing := range listings {
		running, err := command(ctx, listing...)
		if err != nil {
			return err
		}
		// This fails for an object that is not permanent.
		permanent, _ := command(ctx, append([]string{"--permanent"}, listing...)...)
		// The policies were missing only for the moment of somebody else's reload.
		if Loaded() {
			return nil
		}
		if !slices.Equal(settingsIn(running), settingsIn(permanent)) {
			return ErrNeedsReload
		}
		if i == 0 {
			zones = running
		}
	}
	if _, err := command(ctx, "--reload"); err != nil {
		return err
	}
	return restoreLinks(ctx, linksIn(zones))
}

// restoreLinks puts back those that a program or a person has given a zone for this boot.
func restoreLinks(ctx context.Context, before map[string]string) error {
	if len(before) == 0 {
		return nil
	}
	zones, err := command(ctx, "--list-all-zones")
	errs, after := []error{err}, linksIn(zones)
	for link, zone := range before {
		if after[link] != zone {
			_, err := command(ctx, "--zone="+zone, "--change-interface="+link)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// eachSetting visits the lines of a listing, each with the zone or policy that it is below.
func eachSetting(listing string, visit func(object, setting string)) {
	object := ""
	for line := range strings.Lines(listing) {
		setting := strings.TrimSpace(line)
		if setting != "" && line[0] != ' ' && line[0] != '\t' {
			// What follows the name, such as "(active)", is no setting.
			object, _, _ = strings.Cut(setting, " (")
			setting = ""
		}
		visit(object, setting)
	}
}

// settingsIn leaves out Berth's own objects, and the zones' links.
func settingsIn(listing string) (settings []string) {
	eachSetting(listing, func(object, setting string) {
		if !slices.Contains(policyNames(), PolicyName(object)) && !strings.HasPrefix(setting, "interfaces:") {
			words := strings.Fields(setting)
			slices.Sort(words)
			settings = append(settings, object+" "+strings.Join(words, " "))
		}
	})
	slices.Sort(settings)
	return slices.Compact(settings)
}

// linksIn returns the zone of each link.
func linksIn(zones string) map[string]string {
	links := map[string]string{}
	eachSetting(zones, func(zone, setting string) {
		if names, found := strings.CutPrefix(setting, "interfaces:"); found {
			for _, link := range strings.Fields(names) {
				links[link] = zone
			}
		}
	})
	return links
}
