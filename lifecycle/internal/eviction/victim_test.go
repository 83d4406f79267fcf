package eviction

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/pressure"
	"berth/internal/api/podspec"
)

const mebibyte = 1 << 20

// assigned takes MiB. Its request is of memory and of storage.
func assigned(name string, usage, request int64, priority int32) Consumer {
	amount := *resource.NewQuantity(request*mebibyte, resource.BinarySI)
	requests := v1.ResourceList{v1.ResourceMemory: amount, v1.ResourceEphemeralStorage: amount}
	spec := v1.PodSpec{Priority: &priority, Containers: []v1.Container{{Resources: v1.ResourceRequirements{Requests: requests}}}}
	return Consumer{UID: types.UID(name), Usage: usage * mebibyte, Pod: &v1.Pod{Spec: spec}}
}

func static(name string, usage, request int64) Consumer {
	c := assigned(name, usage, request, 0)
	c.Static = true
	return c
}

func releasing(c Consumer) Consumer {
	c.Pod, c.Releasing = nil, true
	return c
}

// used is a level of 1000 MiB, which is short beyond 850.
func used(mebibytes int64) pressure.Level {
	return pressure.Level{Available: (1000 - mebibytes) * mebibyte, Capacity: 1000 * mebibyte}
}

const threshold = 150 * mebibyte

// evictions carries out each eviction, and returns the victims and the last outcome.
func evictions(shortage pressure.Shortage, baseline Baseline, consumers []Consumer) ([]Consumer, Outcome) {
	var victims []Consumer
	consumers = slices.Clone(consumers)
	for {
		victim, outcome := Victim(shortage, baseline, consumers)
		if outcome != Evict {
			return victims, outcome
		}
		victims = append(victims, victim)
		consumers[slices.Index(consumers, victim)] = releasing(victim)
	}
}

func names(consumers []Consumer) (names []string) {
	for _, c := range consumers {
		names = append(names, string(c.UID))
	}
	return names
}

func TestWhoIsEvicted(t *testing.T) {
	for name, c := range map[string]struct {
		signal    pressure.Signal
		used      int64
		consumers []Consumer
		// want lists the victims. A ! marks a shortage that stays.
		want string
	}{
		"above the request, then priority, then excess": {signal: pressure.Memory, used: 950, want: "large small important within", consumers: []Consumer{
			assigned("within", 25, 100, -5), assigned("important", 30, 0, 9), assigned("small", 20, 0, 0), assigned("large", 25, 0, 0)}},
		"not a pod whose loss the next makes needless": {signal: pressure.Memory, used: 900, want: "hog", consumers: []Consumer{
			assigned("quiet", 5, 0, 0), assigned("hog", 60, 0, 9)}},
		"nobody if all would not do": {signal: pressure.NodeBytes, used: 900, want: "!", consumers: []Consumer{assigned("a", 20, 0, 0), assigned("b", 20, 0, 0)}},
		"never a critical pod":       {signal: pressure.Memory, used: 900, want: "!", consumers: []Consumer{assigned("a", 500, 0, podspec.CriticalPriority)}},
		"nobody for a pod that is stopping and will do": {signal: pressure.NodeBytes, used: 900, consumers: []Consumer{
			releasing(assigned("leaving", 50, 0, 0)), assigned("a", 90, 0, 0)}},
		"the next if the one that is stopping will not do": {signal: pressure.Memory, used: 900, want: "a", consumers: []Consumer{
			releasing(assigned("leaving", 40, 0, 0)), assigned("a", 10, 0, 0)}},
		"no static pod within its request": {signal: pressure.Memory, used: 900, want: "!", consumers: []Consumer{static("a", 90, 90)}},
		"a static pod above its request":   {signal: pressure.Memory, used: 900, want: "a", consumers: []Consumer{static("a", 90, 80)}},
	} {
		victims, outcome := evictions(pressure.Shortage{Signal: c.signal, Threshold: threshold, Level: used(c.used)}, Baseline{}, c.consumers)
		got := names(victims)
		if outcome == Futile {
			got = append(got, "!")
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %q", name, got, c.want)
		}
	}
}

func TestInodesAreJudgedByTheirCount(t *testing.T) {
	holding := func(name string, inodes int64) Consumer {
		c := assigned(name, 0, 0, 0)
		c.Usage = inodes
		return c
	}
	shortage := pressure.Shortage{Signal: pressure.NodeInodes, Threshold: 250, Level: pressure.Level{Available: 240, Capacity: 5000}}
	if victims, _ := evictions(shortage, Baseline{}, []Consumer{holding("a", 20), holding("b", 20), holding("hog", 4700)}); len(victims) != 1 || victims[0].UID != "hog" {
		t.Errorf("victims: %v", victims)
	}
	if victims, _ := evictions(shortage, Baseline{}, []Consumer{holding("a", 20), holding("b", 20)}); len(victims) != 0 {
		t.Errorf("quiet pods went: %v", victims)
	}
}

func TestEvictionsEndTheShortageAndNoneIsNeedless(t *testing.T) {
	random, evicted := rand.New(rand.NewPCG(13, 2)), 0
	for round := range 2000 {
		var consumers []Consumer
		for i := range random.IntN(8) {
			c := assigned(fmt.Sprint(i), random.Int64N(60), random.Int64N(40), random.Int32N(3))
			c.Static = random.IntN(3) == 0
			consumers = append(consumers, c)
		}
		signal := []pressure.Signal{pressure.Memory, pressure.NodeBytes}[random.IntN(2)]
		shortage := pressure.Shortage{Signal: signal, Threshold: threshold, Level: used(851 + random.Int64N(120))}
		victims, outcome := evictions(shortage, Baseline{}.Next(pressure.Shortage{Level: used(800)}, nil), consumers)
		freed := int64(0)
		for _, victim := range victims {
			freed += victim.Usage
		}
		if len(victims) > 0 && (outcome != Relieved || freed < shortage.Missing()) {
			t.Fatalf("round %d: %v went in vain", round, victims)
		}
		for _, victim := range victims {
			if freed-victim.Usage >= shortage.Missing() || victim.Static && victim.excess(signal) <= 0 {
				t.Fatalf("round %d: of %v, %s should have stayed", round, victims, victim.UID)
			}
		}
		evicted += len(victims)
	}
	if evicted < 1000 {
		t.Errorf("only %d evictions were checked", evicted)
	}
}
