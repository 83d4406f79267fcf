package history

import (
	"errors"
	"testing"
)

func TestALookupMayFailOnlyWithoutAHelper(t *testing.T) {
	failed := Lookup{Pod: "pod", Node: "a", Problem: "refused", Call: at(10), Return: at(10.1)}
	for name, c := range map[string]struct {
		lookup Lookup
		fault  plant
		broken bool
	}{
		"answered":                {Lookup{Node: "a", Call: at(10), Return: at(11)}, fault("a", Stalls, 9, 12), false},
		"while the agent is away": {failed, fault("a", Stalls|RestartsAgent, 9, 12), true},
		"without a helper":        {failed, fault("a", KillsHelper, 9, 12), false},
		"after it is back":        {failed, fault("a", KillsHelper, 5, 9), true},
		"on another node":         {failed, fault("b", KillsHelper, 9, 12), true},
	} {
		h := sound()
		h.Lookups = []Lookup{c.lookup}
		c.fault(&h)
		if found := Check(h); c.broken != (len(found) == 1 && errors.Is(found[0].Promise, ErrNameLost)) || !c.broken && len(found) > 0 {
			t.Errorf("%s: got %v", name, found)
		}
	}
}

func TestALogMustHaveEachLineOnce(t *testing.T) {
	kills := []plant{fault("a", KillsHelper|Stalls|RestartsAgent, 0, 100)}
	for name, c := range map[string]struct {
		log    []int
		faults []plant
		broken bool
	}{
		"whole":                          {[]int{1, 2, 3}, kills, false},
		"lost":                           {[]int{1, 3}, kills, true},
		"lost at the end":                {[]int{1, 2}, kills, true},
		"repeated":                       {[]int{1, 2, 2, 3}, kills, true},
		"repeated at the end":            {[]int{1, 2, 3, 3}, kills, true},
		"swapped":                        {[]int{2, 1, 3}, kills, true},
		"torn":                           {[]int{1, Fragment, 2, 3}, kills, true},
		"torn on a full disk":            {[]int{1, Fragment, 3}, []plant{fault("a", FillsDisk, 19, 21)}, false},
		"lost after a full disk":         {[]int{1, 2}, []plant{fault("a", FillsDisk, 19, 21)}, true},
		"spooled until the disk is full": {[]int{1, 3}, []plant{fault("a", KillsHelper, 19, 25), fault("a", FillsDisk, 24, 26)}, false},
		"lost with Docker":               {[]int{1, 3}, []plant{fault("a", KillsDocker, 20.5, 35)}, false},
		"lost while Docker is away":      {[]int{1, 2}, []plant{fault("a", KillsDocker, 20.5, 35)}, true},
	} {
		var h History
		for number := 1; number <= 3; number++ {
			h.Lines = append(h.Lines, Line{Pod: "pod", Node: "a", Number: number, Call: at(10 * float64(number)), Return: at(10*float64(number) + 0.1)})
		}
		for _, plant := range c.faults {
			plant(&h)
		}
		if found := CheckOutput(h, map[string][]int{"pod": c.log}); c.broken != (len(found) > 0) {
			t.Errorf("%s: got %v", name, found)
		}
	}
	blocked := History{Lines: []Line{{Pod: "pod", Number: 1, Problem: "timed out"}}}
	if found := CheckOutput(blocked, map[string][]int{"pod": {1}}); len(found) != 1 || !errors.Is(found[0].Promise, ErrOutputNotExact) {
		t.Errorf("a pod that blocks: got %v", found)
	}
}
