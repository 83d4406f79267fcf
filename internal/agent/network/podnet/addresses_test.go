package podnet

import (
	"net/netip"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestAddressesGoRoundAndRunOut(t *testing.T) {
	own := netip.MustParsePrefix("10.0.0.8/29")
	pool := newAddresses(map[netip.Addr]types.UID{netip.MustParseAddr("10.0.0.11"): "old", netip.MustParseAddr("10.9.0.2"): "of another range"})
	expect := func(uid types.UID, preference, want string) {
		t.Helper()
		name := types.NamespacedName{Name: string(uid)}
		preferred, _ := netip.ParseAddr(preference)
		if got, err := pool.reserve(uid, name, own, map[netip.Addr]types.NamespacedName{preferred: name}); err != nil || got.String() != want {
			t.Fatalf("%s got %s, %v, want %s", uid, got, err, want)
		}
	}
	// The round goes on after the highest address that is held in this range.
	expect("a", "", "10.0.0.12")
	pool.release("a")
	expect("b", "10.0.0.11", "10.0.0.13")
	expect("c", "10.0.0.14", "10.0.0.14")
	expect("d", "10.0.0.9", "10.0.0.10")
	expect("e", "10.0.0.15", "10.0.0.12")
	if got, err := pool.reserve("f", types.NamespacedName{Name: "f"}, own, nil); err == nil || !strings.Contains(err.Error(), "10.0.0.8/29") {
		t.Errorf("a full range gave %s, %v", got, err)
	}
	pool.release("old")
	expect("f", "", "10.0.0.11")
}

func TestAListedAddressWaitsForItsPod(t *testing.T) {
	own, pool := netip.MustParsePrefix("10.0.0.0/24"), newAddresses(map[netip.Addr]types.UID{})
	listed := map[netip.Addr]types.NamespacedName{netip.MustParseAddr("10.0.0.2"): {Name: "db"}}
	for _, pod := range []struct{ name, want string }{{"client", "10.0.0.3"}, {"db", "10.0.0.2"}} {
		got, err := pool.reserve(types.UID(pod.name), types.NamespacedName{Name: pod.name}, own, listed)
		if err != nil || got.String() != pod.want {
			t.Errorf("%s got %s, %v, want %s", pod.name, got, err, pod.want)
		}
	}
}
