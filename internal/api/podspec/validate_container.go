package podspec

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/moby/sys/signal"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

func (c *checker) container(at *field.Path, spec *v1.PodSpec, container *v1.Container, volumes sets.Set[string]) {
	c.Named(at.Child("name"), container.Name, validation.IsDNS1123Label)
	c.Named(at.Child("image"), container.Image, c.byNode(isImageReference))
	apifield.OneOf(c, at.Child("imagePullPolicy"), container.ImagePullPolicy, v1.PullAlways, v1.PullIfNotPresent, v1.PullNever)
	apifield.OneOf(c, at.Child("terminationMessagePolicy"), container.TerminationMessagePolicy,
		v1.TerminationMessageReadFile, v1.TerminationMessageFallbackToLogsOnError)
	c.restartRules(at, container)
	c.env(at, container)
	c.resources(at.Child("resources"), container.Resources)
	c.mounts(at.Child("volumeMounts"), container, volumes)
	c.containerSecurity(at.Child("securityContext"), container.SecurityContext)
	c.probe(at.Child("startupProbe"), container.StartupProbe, true)
	c.probe(at.Child("livenessProbe"), container.LivenessProbe, true)
	c.probe(at.Child("readinessProbe"), container.ReadinessProbe, false)
	if hooks := container.Lifecycle; hooks != nil {
		at := at.Child("lifecycle")
		c.hook(at.Child("postStart"), hooks.PostStart, *spec.TerminationGracePeriodSeconds)
		c.hook(at.Child("preStop"), hooks.PreStop, *spec.TerminationGracePeriodSeconds)
		if hooks.StopSignal != nil {
			c.Named(at.Child("stopSignal"), string(*hooks.StopSignal), isSignal)
		}
	}
}

func isImageReference(image string) []string {
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		return []string{fmt.Sprintf("%v; write [REGISTRY/]NAME[:TAG][@DIGEST] with a lower-case name", err)}
	}
	return nil
}

func isSignal(name string) []string {
	if _, err := signal.ParseSignal(name); err != nil || !strings.HasPrefix(name, "SIG") {
		return []string{"must name a Linux signal, such as SIGQUIT"}
	}
	return nil
}

func (c *checker) ports(at *field.Path, ports []v1.ContainerPort, hostNetwork bool, hostPorts sets.Set[string]) {
	names := sets.New[string]()
	for i, port := range ports {
		at := at.Index(i)
		if port.Name != "" {
			c.Named(at.Child("name"), port.Name, validation.IsValidPortName)
			c.Unique(at.Child("name"), port.Name, names)
		}
		c.PortNumber(at.Child("containerPort"), port.ContainerPort)
		apifield.OneOf(c, at.Child("protocol"), port.Protocol, v1.ProtocolTCP, v1.ProtocolUDP, v1.ProtocolSCTP)
		c.Optional(at.Child("hostIP"), port.HostIP, c.byNode(isIP))
		if port.HostPort != 0 {
			c.PortNumber(at.Child("hostPort"), port.HostPort)
			c.Unique(at.Child("hostPort"), fmt.Sprintf("%s/%s/%d", port.Protocol, port.HostIP, port.HostPort), hostPorts)
		}
		if hostNetwork && port.HostPort != 0 && port.HostPort != port.ContainerPort {
			apifield.Invalid(c, at.Child("hostPort"), port.HostPort, "must match containerPort when hostNetwork is true")
		}
	}
}

func (c *checker) mounts(at *field.Path, container *v1.Container, volumes sets.Set[string]) {
	targets := sets.New[string]()
	for i, mount := range container.VolumeMounts {
		at := at.Index(i)
		if c.Require(at.Child("name"), mount.Name) && !volumes.Has(mount.Name) {
			apifield.Invalid(c, at.Child("name"), mount.Name, "no volume has this name; add it to spec.volumes")
		}
		if c.Require(at.Child("mountPath"), mount.MountPath) {
			target := mount.MountPath
			if c.onNode {
				target = path.Join("/", target)
			}
			c.Unique(at.Child("mountPath"), target, targets)
		}
		c.Optional(at.Child("subPath"), mount.SubPath, descendingPath)
		c.Optional(at.Child("subPathExpr"), mount.SubPathExpr, descendingPath)
		c.ForbidIf(mount.SubPath != "" && mount.SubPathExpr != "", at.Child("subPathExpr"), "may not be set together with subPath")
		if mode := mount.MountPropagation; mode != nil {
			at := at.Child("mountPropagation")
			apifield.OneOf(c, at, *mode, v1.MountPropagationNone, v1.MountPropagationHostToContainer, v1.MountPropagationBidirectional)
			c.ForbidIf(*mode == v1.MountPropagationBidirectional && !IsPrivileged(container), at, "Bidirectional needs a privileged container")
		}
	}
}

func (c *checker) resources(at *field.Path, resources v1.ResourceRequirements) {
	c.resourceList(at.Child("limits"), resources.Limits)
	c.resourceList(at.Child("requests"), resources.Requests)
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		request := resources.Requests[name]
		if limit, limited := resources.Limits[name]; limited && request.Cmp(limit) > 0 {
			problem := "must not exceed the limit of " + limit.String()
			if mistake, found := unitMistake(name, limit); found {
				problem += ": " + mistake
			}
			apifield.Invalid(c, at.Child("requests").Key(string(name)), request.String(), problem)
		}
	}
}

func (c *checker) resourceList(at *field.Path, list v1.ResourceList) {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		at := at.Key(string(name))
		quantity := list[name]
		if strings.Contains(string(name), "/") {
			c.Named(at, string(name), validation.IsQualifiedName)
		} else if !strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix) {
			apifield.OneOf(c, at, name, v1.ResourceCPU, v1.ResourceMemory, v1.ResourceEphemeralStorage)
		}
		if quantity.Sign() < 0 {
			apifield.Invalid(c, at, quantity.String(), "must be greater than or equal to 0")
		}
	}
}

// probe checks one probe. A probe that kills is a startup or liveness probe.
func (c *checker) probe(at *field.Path, probe *v1.Probe, kills bool) {
	if probe == nil {
		return
	}
	exactlyOne(c, at, &probe.ProbeHandler)
	c.actions(at, probe.Exec, probe.HTTPGet, probe.TCPSocket)
	if probe.GRPC != nil {
		c.PortNumber(at.Child("grpc", "port"), probe.GRPC.Port)
	}
	apifield.NonNegative(c, at.Child("initialDelaySeconds"), probe.InitialDelaySeconds)
	apifield.NonNegative(c, at.Child("timeoutSeconds"), probe.TimeoutSeconds)
	apifield.NonNegative(c, at.Child("periodSeconds"), probe.PeriodSeconds)
	apifield.NonNegative(c, at.Child("successThreshold"), probe.SuccessThreshold)
	apifield.NonNegative(c, at.Child("failureThreshold"), probe.FailureThreshold)
	if kills && probe.SuccessThreshold != 1 {
		apifield.Invalid(c, at.Child("successThreshold"), probe.SuccessThreshold, "must be 1")
	}
	if grace := probe.TerminationGracePeriodSeconds; grace != nil {
		at := at.Child("terminationGracePeriodSeconds")
		c.ForbidIf(!kills, at, "may not be set on a readiness probe")
		if *grace <= 0 {
			apifield.Invalid(c, at, *grace, "must be greater than 0")
		}
	}
}

func (c *checker) hook(at *field.Path, hook *v1.LifecycleHandler, gracePeriod int64) {
	if hook == nil {
		return
	}
	exactlyOne(c, at, hook)
	c.actions(at, hook.Exec, hook.HTTPGet, hook.TCPSocket)
	if sleep := hook.Sleep; sleep != nil && (sleep.Seconds < 0 || sleep.Seconds > gracePeriod) {
		apifield.Invalid(c, at.Child("sleep", "seconds"), sleep.Seconds, fmt.Sprintf("must be between 0 and terminationGracePeriodSeconds (%d)", gracePeriod))
	}
}

func (c *checker) actions(at *field.Path, exec *v1.ExecAction, get *v1.HTTPGetAction, socket *v1.TCPSocketAction) {
	if exec != nil && len(exec.Command) == 0 {
		c.Add(field.Required(at.Child("exec", "command"), ""))
	}
	if get != nil {
		at := at.Child("httpGet")
		c.PortNumberOrName(at.Child("port"), get.Port)
		apifield.OneOf(c, at.Child("scheme"), get.Scheme, v1.URISchemeHTTP, v1.URISchemeHTTPS)
		for i, header := range get.HTTPHeaders {
			c.Named(at.Child("httpHeaders").Index(i).Child("name"), header.Name, validation.IsHTTPHeaderName)
		}
	}
	if socket != nil {
		c.PortNumberOrName(at.Child("tcpSocket", "port"), socket.Port)
	}
}
