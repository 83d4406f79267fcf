package eviction

import (
	"strings"
	"testing"

	"berth/internal/agent/host/pressure"
)

// moment is what is on a disk of 1000 MiB, which is short beyond 850.
type moment struct{ outside, database, hog int64 }

// play keeps the baseline as the Manager does, and returns the first victims. The pods are there from the first moment.
func play(moments ...moment) string {
	var baseline Baseline
	for _, m := range moments {
		consumers := []Consumer{static("database", m.database, 0), static("hog", m.hog, 0)}
		disk := pressure.Shortage{Signal: pressure.NodeBytes, Threshold: threshold, Level: used(m.outside + m.database + m.hog)}
		if victims, _ := evictions(disk, baseline, consumers); len(victims) > 0 {
			return strings.Join(names(victims), " ")
		}
		if disk.Missing() > 0 || baseline.Outdated(disk.Level) {
			baseline = baseline.Next(disk, consumers)
		}
	}
	return ""
}

func TestAStaticPodGoesOnlyIfItIsTheCause(t *testing.T) {
	for name, c := range map[string]struct {
		moments []moment
		want    string
	}{
		"a pod fills the disk at once":           {[]moment{{100, 0, 0}, {100, 0, 760}}, "hog"},
		"a pod fills it slowly":                  {[]moment{{600, 0, 0}, {610, 0, 120}, {620, 0, 228}, {620, 0, 232}}, "hog"},
		"a pod fills it beside a larger one":     {[]moment{{100, 0, 0}, {100, 600, 0}, {100, 602, 160}}, "hog"},
		"two pods fill it":                       {[]moment{{780, 0, 0}, {780, 70, 60}}, "database"},
		"something else fills it at once":        {[]moment{{100, 0, 0}, {100, 500, 0}, {400, 505, 0}}, ""},
		"something else fills it to the brim":    {[]moment{{100, 0, 0}, {100, 500, 0}, {480, 520, 0}}, ""},
		"a pod writes last after something else": {[]moment{{100, 0, 0}, {100, 50, 0}, {799, 50, 0}, {799, 70, 0}}, ""},
		"a pod writes on after something else":   {[]moment{{100, 0, 0}, {100, 400, 0}, {445, 400, 0}, {455, 400, 0}, {455, 440, 0}}, ""},
		"a pod writes last after a hog":          {[]moment{{30, 0, 0}, {30, 12, 805}, {30, 20, 805}}, ""},
		"a pod uses up what others have left":    {[]moment{{30, 0, 0}, {30, 0, 800}, {120, 0, 800}, {120, 0, 860}}, "hog"},
		"the disk is short from the start":       {[]moment{{200, 700, 0}, {200, 710, 0}}, ""},
		"and a pod then uses up the rest":        {[]moment{{200, 500, 160}, {200, 500, 240}}, "hog"},
		"a pod of unknown past writes last":      {[]moment{{800, 45, 0}, {800, 55, 0}}, ""},
		"and it holds most of the disk":          {[]moment{{100, 0, 745}, {100, 0, 755}}, "hog"},
	} {
		if got := play(c.moments...); got != c.want {
			t.Errorf("%s: evicted %q, want %q", name, got, c.want)
		}
	}
}
