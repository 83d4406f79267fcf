package clustercache

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func service(name, address string) *v1.Service {
	return &v1.Service{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "7"}, Spec: v1.ServiceSpec{ClusterIP: address}}
}

func TestAListWinsOverAnObjectOfTheSameVersion(t *testing.T) {
	d := New("here")
	d.Restore(Snapshot{Services: []*v1.Service{service("web", "10.96.0.1"), nil, service("old", "10.96.0.2")}})
	d.ServiceFeed().Listed([]*v1.Service{service("web", "10.96.0.3")})
	if got := d.Snapshot().Services; len(got) != 1 || got[0].Spec.ClusterIP != "10.96.0.3" {
		t.Errorf("got %v", got)
	}
}

func TestNothingIsKeptOfDeletedServicesWhileNobodyTakesChanges(t *testing.T) {
	d := New("here")
	unused, stopped := d.Track(), d.Track()
	stopped.Take(false)
	stopped.Stop()
	d.ServiceFeed().Changed(service("web", ""))
	d.ServiceFeed().Deleted(service("web", ""))
	if len(unused.dirty)+len(stopped.dirty) > 0 {
		t.Errorf("kept %v and %v", unused.dirty, stopped.dirty)
	}
}

func randomSlice(random *rand.Rand, version int) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4, ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprint("slice", random.IntN(4)), ResourceVersion: fmt.Sprint(version), Labels: map[string]string{discoveryv1.LabelServiceName: fmt.Sprint("s", random.IntN(3))},
	}}
	for _, pod := range random.Perm(3)[:random.IntN(3)] {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{fmt.Sprint("10.88.0.", pod)}, NodeName: new([]string{"here", "here", "there"}[pod]),
			TargetRef:  &v1.ObjectReference{Name: fmt.Sprint("s", pod), UID: types.UID(fmt.Sprint(pod))},
			Conditions: discoveryv1.EndpointConditions{Ready: new(random.IntN(3) > 0), Serving: new(random.IntN(4) > 0), Terminating: new(random.IntN(3) == 0)},
		})
	}
	return slice
}

func TestTheChangesAndTheBackersFollowAnyEvents(t *testing.T) {
	for seed := range uint64(200) {
		random, d := rand.New(rand.NewPCG(seed, 0)), New("here")
		truth, taken := map[string]*discoveryv1.EndpointSlice{}, map[Key]Entry{}
		d.ServiceFeed().Listed([]*v1.Service{service("s0", ""), service("s1", ""), service("s2", "")})
		changes := d.Track()
		for version := 1; version < 30; version++ {
			moved, slice := d.Moved(), randomSlice(random, version)
			truth[slice.Name] = slice
			switch random.IntN(4) {
			case 0:
				delete(truth, slice.Name)
				d.SliceFeed().Deleted(slice)
			case 1:
				delete(truth, fmt.Sprint("slice", random.IntN(4)))
				truth[slice.Name] = slice
				d.SliceFeed().Listed(slices.Collect(maps.Values(truth)))
			default:
				d.SliceFeed().Changed(slice)
			}
			<-moved
			entries, revision := changes.Take(false)
			for _, entry := range entries {
				taken[entry.Key] = entry
			}
			want, listed, routed := map[string][]*discoveryv1.EndpointSlice{}, map[types.UID]bool{}, map[types.UID]bool{}
			for _, name := range slices.Sorted(maps.Keys(truth)) {
				want[serviceOf(truth[name]).Name] = append(want[serviceOf(truth[name]).Name], truth[name])
				for _, e := range truth[name].Endpoints {
					if uid := e.TargetRef.UID; *e.NodeName == "here" {
						listed[uid], routed[uid] = true, routed[uid] || *e.Conditions.Ready && *e.Conditions.Serving && !*e.Conditions.Terminating
					}
				}
			}
			for i := range 3 {
				name, uid := fmt.Sprint("s", i), types.UID(fmt.Sprint(i))
				if got := taken[Key{Name: name}].Slices; !reflect.DeepEqual(got, want[name]) || revision != uint64(version) {
					t.Fatalf("seed %d: %s has %v at %d, want %v at %d", seed, name, got, revision, want[name], version)
				}
				hasAddress := d.ListedAddresses()[netip.MustParseAddr(fmt.Sprint("10.88.0.", i))] == Key{Name: name}
				if isListed, isRouted, _ := d.Backing(uid); isListed != listed[uid] || isRouted != routed[uid] || hasAddress != listed[uid] {
					t.Fatalf("seed %d: pod %s is listed %t and routed %t at %d", seed, uid, isListed, isRouted, version)
				}
			}
		}
	}
}

func TestOnlyAChangeOfAPeerIsReported(t *testing.T) {
	d, calls := New("here"), 0
	feed := d.NodeFeed(func() { calls++ })
	for _, c := range []struct {
		version string
		ready   v1.ConditionStatus
		calls   int
		answers bool
	}{{"v1+berth", "True", 1, true}, {"v1+berth", "False", 1, true}, {"v1+berth", "Unknown", 2, false}, {"v1", "True", 2, false}} {
		feed.Changed(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "there"}, Status: v1.NodeStatus{
			NodeInfo: v1.NodeSystemInfo{KubeletVersion: c.version}, Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: c.ready}},
		}})
		if got := d.Peers()[0].Answers; got != c.answers || calls != c.calls {
			t.Errorf("%+v: got %t after %d calls", c, got, calls)
		}
	}
}
