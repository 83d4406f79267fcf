package runtime

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/podspec"
	"berth/internal/api/quantity"
)

// The label keys. They are a stored format: docs/formats.md describes them.
const (
	// LabelFormat marks what Berth made, and holds the version of the other labels.
	LabelFormat = "io.berth.format"
	// LabelPodUID finds all that belongs to one pod.
	LabelPodUID = "io.kubernetes.pod.uid"

	labelPodName       = "io.kubernetes.pod.name"
	labelPodNamespace  = "io.kubernetes.pod.namespace"
	labelContainerName = "io.kubernetes.container.name"
	labelRestartCount  = "io.kubernetes.container.restartCount"
	labelGracePeriod   = "io.kubernetes.pod.terminationGracePeriod"
	labelPreStop       = "io.kubernetes.container.preStopHandler"
	labelOwnerNode     = "io.berth.owner.node"
	labelOwnerRoot     = "io.berth.owner.root"
	labelSource        = "io.berth.source"
	labelPodStarted    = "io.berth.pod.started"
	labelHostNetwork   = "io.berth.pod.hostNetwork"
	labelHostIPC       = "io.berth.pod.hostIPC"
	labelPIDMode       = "io.berth.pod.pidMode"
	labelSELinuxLevel  = "io.berth.pod.seLinuxLevel"
	labelHandler       = "io.berth.pod.runtimeHandler"
	labelOwnUsers      = "io.berth.pod.userNamespace"
	labelDevices       = "io.berth.pod.devices"
	labelReservation   = "io.berth.pod.claims"
	labelInit          = "io.berth.init"
	labelSidecar       = "io.berth.sidecar"
	labelPodIPs        = "io.berth.pod.ips"
	labelSandbox       = "io.berth.sandbox"
	labelImage         = "io.berth.image"
	labelImageID       = "io.berth.imageID"
	labelImageVolumes  = "io.berth.imageVolumes"
	labelStopSignal    = "io.berth.stopSignal"
	labelBackOffStep   = "io.berth.backOffStep"
	labelCrashes       = "io.berth.crashes"
	labelPreviousRun   = "io.berth.previousRun"
	labelEphemeral     = "io.berth.ephemeral"
	labelResources     = "io.berth.resources"

	formatVersion = "1"
	// maxLabelValue leaves space for the key within containerd's 4096 bytes for key and value together.
	maxLabelValue = 4000
	// maxMessage keeps an exit message within one label, even when JSON escapes every byte.
	maxMessage = 600
	// maxSignal is SIGRTMAX.
	maxSignal = 64
)

// Owner identifies an agent.
type Owner struct {
	Node string
	// Root is the agent's root folder.
	Root string
}

// Owns holds if either half matches, so that neither a new host name nor a new root folder strands a pod.
// Two agents on one machine are refused if they share either.
func (o Owner) Owns(pod PodLabels) bool {
	return pod.Owner.Node == o.Node || pod.Owner.Root == o.Root
}

// PodLabels are on a pod's sandbox and on each of its containers.
type PodLabels struct {
	Owner           Owner
	Source          string
	Namespace, Name string
	UID             types.UID
	Started         time.Time
	HostNetwork     bool
	HostIPC         bool
	PIDMode         PIDMode
	UserNamespace   bool
	// RuntimeHandler is that of the pod's RuntimeClass, or "" for the runtime's default.
	RuntimeHandler string
	Devices        DeviceNames
	// SELinuxLevel is that of the containers which name none. It is "" on a node without SELinux, and for a pod of format 1.
	SELinuxLevel string
	// Reservation lets a pod whose manifest is gone keep its share of the node until it has stopped.
	Reservation Reservation
}

// PIDMode says which processes a container sees.
type PIDMode string

// The modes.
const (
	PIDsOfContainer PIDMode = ""
	PIDsOfPod       PIDMode = "pod"
	PIDsOfNode      PIDMode = "node"
)

// Reservation is what a pod holds of the node.
type Reservation struct {
	Requests  v1.ResourceList    `json:"requests,omitempty"`
	HostPorts []v1.ContainerPort `json:"hostPorts,omitempty"`
}

// ContainerLabels are fixed when a container is created, as Docker cannot change them.
type ContainerLabels struct {
	Pod            PodLabels
	Name           string
	Init           bool
	Ephemeral      Ephemeral
	Attempt        int32
	Image, ImageID string
	// ImageVolumes are the image's VOLUME folders that are kept in the pod's folder.
	ImageVolumes []string
	SandboxID    string
	PodIPs       []string
	// BackOffStep counts the restarts in a row that led to this run.
	BackOffStep int
	// Crashes counts the runs in a row before this one that crashed. It is only shown, and decides nothing.
	Crashes  int
	Previous *Run
	Stop     StopRules
	// Resources are those that it was created with. They are nil for a container of format 1.
	Resources *podspec.Compute
}

// Ephemeral says who has added a container to a pod that runs.
type Ephemeral string

// The origins.
const (
	NotEphemeral Ephemeral = ""
	// EphemeralInSpec is one of the pod's ephemeralContainers.
	EphemeralInSpec Ephemeral = "spec"
	// EphemeralForSession is that of berth-agent debug, and goes when the command ends.
	EphemeralForSession Ephemeral = "session"
)

// Run is what remains of a container once it has been removed.
type Run struct {
	ID        string    `json:"id"`
	StartedAt time.Time `json:"startedAt"`
	Exit      Exit      `json:"exit"`
}

// StopRules are all it takes to stop a container whose manifest is gone.
type StopRules struct {
	GracePeriod time.Duration
	Signal      syscall.Signal
	// PreStop has a port number, never a port name, if the name could be resolved.
	PreStop *v1.LifecycleHandler
	// Sidecar is a sidecar's place in the order of starting, from 1, and 0 for other containers.
	// When a pod stops, the others get their signal first, and then the sidecars from last to first.
	Sidecar int
}

// Encode returns the labels of a sandbox.
func (p PodLabels) Encode() (map[string]string, error) {
	labels := map[string]string{
		LabelFormat:       formatVersion,
		LabelPodUID:       string(p.UID),
		labelPodName:      p.Name,
		labelPodNamespace: p.Namespace,
		labelOwnerNode:    p.Owner.Node,
		labelOwnerRoot:    p.Owner.Root,
		labelSource:       p.Source,
		labelPodStarted:   p.Started.UTC().Format(time.RFC3339Nano),
		labelHostNetwork:  strconv.FormatBool(p.HostNetwork),
		labelHostIPC:      strconv.FormatBool(p.HostIPC),
		labelPIDMode:      string(p.PIDMode),
		labelSELinuxLevel: p.SELinuxLevel,
		labelHandler:      p.RuntimeHandler,
		labelOwnUsers:     strconv.FormatBool(p.UserNamespace),
		labelDevices:      string(p.Devices),
	}
	return labels, putJSON(labels, labelReservation, &p.Reservation)
}

// Encode returns the labels of a container.
func (c ContainerLabels) Encode() (map[string]string, error) {
	labels, err := c.Pod.Encode()
	if err != nil {
		return nil, err
	}
	labels[labelInit] = strconv.FormatBool(c.Init)
	labels[labelEphemeral] = string(c.Ephemeral)
	labels[labelSidecar] = strconv.Itoa(c.Stop.Sidecar)
	labels[labelContainerName] = c.Name
	labels[labelRestartCount] = strconv.Itoa(int(c.Attempt))
	labels[labelImage] = c.Image
	labels[labelImageID] = c.ImageID
	labels[labelSandbox] = c.SandboxID
	labels[labelPodIPs] = strings.Join(c.PodIPs, ",")
	labels[labelBackOffStep] = strconv.Itoa(c.BackOffStep)
	labels[labelGracePeriod] = strconv.FormatInt(int64(c.Stop.GracePeriod/time.Second), 10)
	labels[labelStopSignal] = strconv.Itoa(int(c.Stop.Signal))
	if c.Crashes > 0 {
		labels[labelCrashes] = strconv.Itoa(c.Crashes)
	}
	if err := putJSON(labels, labelPreviousRun, c.Previous); err != nil {
		return nil, err
	}
	if err := putJSON(labels, labelResources, c.Resources); err != nil {
		return nil, err
	}
	if err := putJSON(labels, labelImageVolumes, &c.ImageVolumes); err != nil {
		return nil, err
	}
	return labels, putJSON(labels, labelPreStop, c.Stop.PreStop)
}

// safeName matches what may become part of a path: pod UIDs and container names.
var safeName = regexp.MustCompile(`^[0-9a-z][-0-9a-z]{0,62}$`)

// DecodePodLabels reports false for what Berth did not make.
func DecodePodLabels(labels map[string]string) (PodLabels, bool) {
	started, _ := time.Parse(time.RFC3339Nano, labels[labelPodStarted])
	return PodLabels{
		Owner:          Owner{Node: labels[labelOwnerNode], Root: labels[labelOwnerRoot]},
		Source:         labels[labelSource],
		Namespace:      labels[labelPodNamespace],
		Name:           labels[labelPodName],
		UID:            types.UID(labels[LabelPodUID]),
		Started:        started,
		HostNetwork:    labels[labelHostNetwork] == "true",
		HostIPC:        labels[labelHostIPC] == "true",
		PIDMode:        PIDMode(labels[labelPIDMode]),
		SELinuxLevel:   labels[labelSELinuxLevel],
		RuntimeHandler: labels[labelHandler],
		UserNamespace:  labels[labelOwnUsers] == "true",
		Devices:        DeviceNames(labels[labelDevices]),
		Reservation:    decodeReservation(labels),
	}, labels[LabelFormat] != "" && safeName.MatchString(labels[LabelPodUID])
}

// DecodeContainerLabels reports false for a sandbox and for what Berth did not make.
// A damaged value gives Kubernetes' default, so that the container can still be stopped gracefully.
func DecodeContainerLabels(labels map[string]string) (ContainerLabels, bool) {
	pod, ours := DecodePodLabels(labels)
	decoded := ContainerLabels{
		Pod:         pod,
		Name:        labels[labelContainerName],
		Init:        labels[labelInit] == "true",
		Ephemeral:   Ephemeral(labels[labelEphemeral]),
		Resources:   getJSON[podspec.Compute](labels, labelResources),
		Attempt:     number(labels[labelRestartCount], 0, 0),
		Image:       labels[labelImage],
		ImageID:     labels[labelImageID],
		SandboxID:   labels[labelSandbox],
		BackOffStep: int(number(labels[labelBackOffStep], 0, 0)),
		Crashes:     int(number(labels[labelCrashes], 0, 0)),
		Previous:    getJSON[Run](labels, labelPreviousRun),
		Stop: StopRules{
			GracePeriod: podspec.Seconds(int64(number(labels[labelGracePeriod], 0, v1.DefaultTerminationGracePeriodSeconds))),
			Signal:      decodeSignal(labels[labelStopSignal]),
			PreStop:     getJSON[v1.LifecycleHandler](labels, labelPreStop),
			Sidecar:     int(number(labels[labelSidecar], 0, 0)),
		},
	}
	if volumes := getJSON[[]string](labels, labelImageVolumes); volumes != nil && len(*volumes) > 0 {
		decoded.ImageVolumes = *volumes
	}
	if ips := labels[labelPodIPs]; ips != "" {
		decoded.PodIPs = strings.Split(ips, ",")
	}
	return decoded, ours && safeName.MatchString(decoded.Name)
}

// decodeReservation parses no quantity unchecked, as any image can bring labels to a container that is not Berth's.
func decodeReservation(labels map[string]string) (reservation Reservation) {
	written := getJSON[struct {
		Requests  map[v1.ResourceName]string
		HostPorts []v1.ContainerPort
	}](labels, labelReservation)
	if written == nil {
		return Reservation{}
	}
	if len(written.Requests) > 0 {
		reservation.Requests = v1.ResourceList{}
	}
	for name, text := range written.Requests {
		if quantity.Oversized(text) {
			return Reservation{}
		}
		var err error
		reservation.Requests[name], err = resource.ParseQuantity(text)
		if err != nil {
			return Reservation{}
		}
	}
	reservation.HostPorts = written.HostPorts
	return reservation
}

func decodeSignal(text string) syscall.Signal {
	if signal := number(text, 1, 0); signal > 0 && signal <= maxSignal {
		return syscall.Signal(signal)
	}
	return syscall.SIGTERM
}

func number(text string, least, fallback int32) int32 {
	value, err := strconv.ParseInt(text, 10, 32)
	if err != nil || int32(value) < least {
		return fallback
	}
	return int32(value)
}

// putJSON spreads a long value over KEY, KEY.1, KEY.2 and so on. It always writes KEY and ends with a
// short part, so that labels which Docker copies from the image cannot add to the value.
func putJSON[T any](labels map[string]string, key string, value *T) error {
	var text string
	if value != nil {
		raw, err := json.Marshal(value)
		if err != nil {
			return fmt.Errorf("encoding the label %s: %w", key, err)
		}
		text = string(raw)
	}
	for part := 0; ; part++ {
		head := cutAtRune(text, maxLabelValue)
		labels[partKey(key, part)], text = head, text[len(head):]
		if isLastPart(head) {
			return nil
		}
	}
}

func getJSON[T any](labels map[string]string, key string) *T {
	var text []byte
	for part := 0; ; part++ {
		head := labels[partKey(key, part)]
		text = append(text, head...)
		if isLastPart(head) {
			break
		}
	}
	var value *T
	if json.Unmarshal(text, &value) != nil {
		return nil
	}
	return value
}

func isLastPart(part string) bool { return len(part) <= maxLabelValue-utf8.UTFMax }

func partKey(key string, part int) string {
	if part == 0 {
		return key
	}
	return key + "." + strconv.Itoa(part)
}

func shorten(message string) string {
	return cutAtRune(strings.ToValidUTF8(message, "?"), maxMessage)
}

// cutAtRune keeps labels valid UTF-8, which both daemons' APIs need.
func cutAtRune(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}
