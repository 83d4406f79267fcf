package serviceproxy

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"berth/internal/agent/network/clustercache"
)

// sliceOf reads endpoints such as "here terminating serving zone=east", and gives them the addresses .1, .2 and so on.
func sliceOf(endpoints string) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{Ports: []discoveryv1.EndpointPort{{Port: new(int32(8))}}}
	for i, text := range strings.Split(endpoints, ",") {
		words := strings.Fields(text)
		has := func(word string) *bool { return new(strings.Contains(text, word)) }
		e := discoveryv1.Endpoint{
			Addresses: []string{fmt.Sprint("10.88.0.", i+1)}, NodeName: &words[0], Hints: &discoveryv1.EndpointHints{},
			Conditions: discoveryv1.EndpointConditions{Ready: has("ready"), Serving: has("serving"), Terminating: has("terminating")},
		}
		for _, word := range words {
			if zone, hinted := strings.CutPrefix(word, "zone="); hinted {
				e.Hints.ForZones = append(e.Hints.ForZones, discoveryv1.ForZone{Name: zone})
			}
			if node, hinted := strings.CutPrefix(word, "node="); hinted {
				e.Hints.ForNodes = append(e.Hints.ForNodes, discoveryv1.ForNode{Name: node})
			}
		}
		slice.Endpoints = append(slice.Endpoints, e)
	}
	return slice
}

func (c choice) numbers() string {
	if c.elsewhere {
		return "drop"
	}
	var numbers strings.Builder
	for _, e := range c.endpoints {
		fmt.Fprint(&numbers, e.Addr().As4()[3])
	}
	return numbers.String()
}

func TestWhichEndpointsGetNewConnections(t *testing.T) {
	for _, c := range []struct{ name, endpoints, cluster, local string }{
		{"ready ones", "here ready, there ready, here", "12", "1"},
		{"none at all", "here, there terminating", "", ""},
		{"none here", "there ready", "1", "drop"},
		{"a ready one before a terminating one", "here terminating serving, there ready", "2", "1"},
		{"the last resort", "here terminating serving, there terminating serving, here terminating", "12", "1"},
		{"only a terminating one elsewhere", "there terminating serving", "1", "drop"},
		{"publishNotReadyAddresses", "here ready terminating, here ready", "12", "12"},
		{"the zone", "there ready zone=east, there ready zone=west, here ready zone=east", "13", "3"},
		{"another zone's share", "there ready zone=west zone=east, here ready zone=west", "1", "2"},
		{"no ready one in the zone", "there ready zone=west, there zone=east, there terminating serving zone=east", "1", "drop"},
		{"one without a hint", "there ready zone=east, there ready", "12", "drop"},
		{"an unready one without a hint", "there ready zone=east, there ready zone=west, there", "1", "drop"},
		{"the node", "here ready node=here zone=east, there ready node=there zone=east", "1", "1"},
		{"the zone after the node", "there ready node=there zone=east, far ready node=far zone=west", "1", "drop"},
		{"no hints for the last resort", "there terminating serving zone=east, there terminating serving zone=west", "12", "drop"},
	} {
		node := Node{Name: "here", Zone: "east"}
		candidates := candidatesOf(clustercache.Entry{Slices: []*discoveryv1.EndpointSlice{sliceOf(c.endpoints)}}, v1.ServicePort{}, node)
		if cluster, local := amongAll(candidates, node).numbers(), amongLocal(candidates).numbers(); cluster != c.cluster || local != c.local {
			t.Errorf("%s: got %q and for Local %q, want %q and %q", c.name, cluster, local, c.cluster, c.local)
		}
	}
}
