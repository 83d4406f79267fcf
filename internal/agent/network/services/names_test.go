package services

import (
	"encoding/json"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"berth/internal/agent/network/clustercache"
)

func TestWhatTheHelperLearnsOfAService(t *testing.T) {
	slice := &discoveryv1.EndpointSlice{
		Ports: []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}, {Name: new("all")}},
		Endpoints: []discoveryv1.Endpoint{
			{Addresses: []string{"10.88.0.2"}, Hostname: new("one")},
			{Addresses: []string{"10.88.0.4"}, Conditions: discoveryv1.EndpointConditions{Ready: new(false)}},
			{},
		},
	}
	const endpoints = `"endpoints":[{"address":"10.88.0.2","hostname":"one"}]`
	for want, spec := range map[string]*v1.ServiceSpec{
		`"deleted":true`: nil,
		`"headless":true,"slices":[{"ports":[{"name":"http","protocol":"TCP","number":8080}],` + endpoints + `}]`: {ClusterIP: "None", ClusterIPs: []string{"None"}},
		`"externalName":"example.org","slices":[{` + endpoints + `}]`:                                             {Type: v1.ServiceTypeExternalName, ExternalName: "example.org"},
		`"clusterIPs":["10.96.0.5"],"ports":[{"protocol":"UDP","number":53}],"slices":[{` + endpoints + `}]`: {
			ClusterIP: "10.96.0.5", ClusterIPs: []string{"10.96.0.5"}, ExternalName: "unused", Ports: []v1.ServicePort{{Protocol: v1.ProtocolUDP, Port: 53}},
		},
	} {
		entry := clustercache.Entry{Key: clustercache.Key{Namespace: "ns", Name: "web"}, Slices: []*discoveryv1.EndpointSlice{slice}}
		if spec != nil {
			entry.Service = &v1.Service{Spec: *spec}
		}
		got, err := json.Marshal(namesOf(entry))
		if want := `{"namespace":"ns","name":"web",` + want + "}"; err != nil || string(got) != want {
			t.Errorf("got  %s (%v)\nwant %s", got, err, want)
		}
	}
}
