package main

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/control"
)

func kindNames(context.Context, func(string) string) []string { return control.KindNames() }

// targetNames completes the name of a pod or a workload.
func targetNames(ctx context.Context, setting func(string) string) (names []string) {
	result, err := control.Call(ctx, setting("root-dir"), control.Request{Pods: true}, control.Streams{})
	if err != nil {
		// A shell completes "sudo berth-agent logs" as the user, to whom only the status endpoint is open.
		result.Pods = podsAt(ctx, setting("status-addr"))
	}
	for _, pod := range result.Pods {
		if namespace := setting("namespace"); namespace == "" || namespace == pod.Namespace {
			names = append(names, pod.Name)
			if pod.Workload != "" {
				names = append(names, pod.Workload)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func podsAt(ctx context.Context, statusAddr string) (pods []control.PodRow) {
	if strings.HasPrefix(statusAddr, ":") {
		statusAddr = "localhost" + statusAddr
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+statusAddr+"/pods", nil)
	if err != nil {
		return nil
	}
	// The zero transport asks no proxy.
	response, err := new(http.Transport).RoundTrip(request)
	if err != nil {
		return nil
	}
	defer func() { _ = response.Body.Close() }()
	var list metav1.PartialObjectMetadataList
	if json.NewDecoder(response.Body).Decode(&list) != nil {
		return nil
	}
	for _, pod := range list.Items {
		pods = append(pods, control.PodRow{Namespace: pod.Namespace, Name: pod.Name})
	}
	return pods
}
