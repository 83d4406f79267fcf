package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"berth/internal/spelling"
	"berth/internal/yamltree"
)

// kubeletKeys has the flag of each key of a KubeletConfiguration that Berth honours.
func kubeletKeys() map[string]string {
	return map[string]string{
		"address":                                    "address",
		"allowedUnsafeSysctls":                       "allowed-unsafe-sysctls",
		"authentication.webhook.enabled":             "authentication-token-webhook",
		"authentication.x509.clientCAFile":           "client-ca-file",
		"cgroupDriver":                               "cgroup-driver",
		"clusterDNS":                                 "cluster-dns",
		"clusterDomain":                              "cluster-domain",
		"containerLogMaxFiles":                       "container-log-max-files",
		"containerLogMaxSize":                        "container-log-max-size",
		"containerRuntimeEndpoint":                   "container-runtime-endpoint",
		"crashLoopBackOff.maxContainerRestartPeriod": "backoff-max",
		"evictionHard":                               "eviction-hard",
		"evictionPressureTransitionPeriod":           "eviction-pressure-transition-period",
		"fileCheckFrequency":                         "file-check-frequency",
		"httpCheckFrequency":                         "http-check-frequency",
		"imageGCHighThresholdPercent":                "image-gc-high-threshold",
		"imageGCLowThresholdPercent":                 "image-gc-low-threshold",
		"imageMinimumGCAge":                          "minimum-image-ttl-duration",
		"kubeReserved":                               "kube-reserved",
		"logging.format":                             "logging-format",
		"maxParallelImagePulls":                      "max-parallel-image-pulls",
		"maxPods":                                    "max-pods",
		"nodeStatusUpdateFrequency":                  "node-status-update-frequency",
		"podCIDR":                                    "pod-cidr",
		"podLogsDir":                                 "pod-logs-dir",
		"podPidsLimit":                               "pod-max-pids",
		"port":                                       "port",
		"registerWithTaints":                         "register-with-taints",
		"resolvConf":                                 "resolv-conf",
		"seccompDefault":                             "seccomp-default",
		"staticPodPath":                              "pod-manifest-path",
		"staticPodURL":                               "manifest-url",
		"staticPodURLHeader":                         "manifest-url-header",
		"syncFrequency":                              "sync-frequency",
		"systemReserved":                             "system-reserved",
		"tlsCertFile":                                "tls-cert-file",
		"tlsPrivateKeyFile":                          "tls-private-key-file",
		"volumeStatsAggPeriod":                       "volume-stats-agg-period",
	}
}

// FromKubelet implements cli.Program.Translate for a KubeletConfiguration, and leaves any other document as it is.
func FromKubelet(document *yaml.Node) (keys *yaml.Node, ignored []string, err error) {
	const apiVersion = "kubelet.config.k8s.io/v1beta1"
	switch kind := valueOf(document, "kind"); {
	case kind == "":
		return document, nil, nil
	case kind != "KubeletConfiguration" || valueOf(document, "apiVersion") != apiVersion:
		return nil, nil, errors.New("the only kind that the file can hold is KubeletConfiguration, with apiVersion: " + apiVersion)
	}
	t := translation{flags: kubeletKeys(), keys: &yaml.Node{Kind: yaml.MappingNode, Line: document.Line}}
	t.addAll("", document)
	return t.keys, t.ignored, nil
}

// valueOf is "" for a key that a node lacks.
func valueOf(node *yaml.Node, key string) string {
	if node.Kind != yaml.MappingNode {
		return ""
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Value == key {
			return yamltree.FollowAlias(pair[1]).Value
		}
	}
	return ""
}

type translation struct {
	flags   map[string]string
	keys    *yaml.Node
	ignored []string
}

func (t *translation) addAll(prefix string, mapping *yaml.Node) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		path, value := prefix+pair[0].Value, yamltree.FollowAlias(pair[1])
		leadsToKey := func(known string) bool { return strings.HasPrefix(known, path+".") }
		switch flag := t.flags[path]; {
		case path == "kind", path == "apiVersion":
		case flag != "":
			t.add(path, pair[0].Line, value)
		case value.Kind == yaml.MappingNode && slices.ContainsFunc(slices.Collect(maps.Keys(t.flags)), leadsToKey):
			t.addAll(path+".", value)
		case spelling.IsName(pair[0].Value):
			t.ignored = append(t.ignored, path)
		default:
			// It may be the rest of a secret value.
			t.ignored = append(t.ignored, fmt.Sprint("that on line ", pair[0].Line))
		}
	}
}

func (t *translation) add(path string, line int, value *yaml.Node) {
	switch {
	// kubeadm writes these for the default. Only an empty resolvConf means something else.
	case value.Kind == yaml.ScalarNode && slices.Contains([]string{"", "0", "0s"}, value.Value) && path != "resolvConf":
		return
	case path == "evictionHard" && value.Kind == yaml.MappingNode:
		value = t.knownSignals(value)
	case path == "registerWithTaints" && value.Kind == yaml.SequenceNode:
		value = taintTexts(value)
	}
	t.keys.Content = append(t.keys.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: t.flags[path], Line: line}, value)
}

func (t *translation) knownSignals(thresholds *yaml.Node) *yaml.Node {
	known := &yaml.Node{Kind: yaml.MappingNode, Line: thresholds.Line}
	for pair := range slices.Chunk(thresholds.Content, 2) {
		if signal := pair[0].Value; signal == "pid.available" || strings.HasPrefix(signal, "containerfs.") {
			t.ignored = append(t.ignored, "evictionHard."+signal)
		} else {
			known.Content = append(known.Content, pair...)
		}
	}
	return known
}

func taintTexts(taints *yaml.Node) *yaml.Node {
	texts := &yaml.Node{Kind: yaml.SequenceNode, Line: taints.Line}
	for _, taint := range taints.Content {
		taint = yamltree.FollowAlias(taint)
		text := valueOf(taint, "key") + "=" + valueOf(taint, "value") + ":" + valueOf(taint, "effect")
		texts.Content = append(texts.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Line: taint.Line})
	}
	return texts
}
