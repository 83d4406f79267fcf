package faults

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/test/faults/history"
	"berth/test/framework/host"
)

const (
	webApp                             = "web"
	replicas, maxSurge, maxUnavailable = 3, 1, 0
	// gracePeriod is longer than the minimum of 2 s, so that the checkers can tell the two apart.
	gracePeriod   = 4 * time.Second
	settingsName  = "settings"
	mainContainer = "main"
)

// traits are what a pod can have. Each takes another path through the agent, or leaves something else to clean up.
type traits struct {
	// stubborn ignores the stop signal, and so lives until its deadline.
	stubborn, init, second, volumes bool
	hostPort                        int32
}

func workloadName(pod, container string) string { return pod + "_" + container }

func container(h *host.Host, name string, args ...string) v1.Container {
	c := h.Container(name, args...)
	c.Env = []v1.EnvVar{
		{Name: "POD", ValueFrom: &v1.EnvVarSource{FieldRef: &v1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
		{Name: "WORKLOAD", Value: workloadName("$(POD)", name)},
	}
	return c
}

func newPod(h *host.Host, name string, has traits) *v1.Pod {
	main := container(h, mainContainer, "run", "--port=8080")
	main.Lifecycle = &v1.Lifecycle{PreStop: &v1.LifecycleHandler{Exec: &v1.ExecAction{Command: []string{"/workload", string(history.Hook), "--linger=300ms"}}}}
	main.Ports = []v1.ContainerPort{{ContainerPort: 8080, HostPort: has.hostPort}}
	if has.stubborn {
		main.Args = append(main.Args, "--stubborn")
	}
	pod := h.Pod(name, main)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(gracePeriod.Seconds()))
	if has.volumes {
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: "disk"},
			v1.Volume{Name: "memory", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{Medium: v1.StorageMediumMemory}}})
		pod.Spec.Containers[0].VolumeMounts = append(main.VolumeMounts,
			v1.VolumeMount{Name: "disk", MountPath: "/disk", SubPath: "part"}, v1.VolumeMount{Name: "memory", MountPath: "/memory"})
	}
	if has.init {
		pod.Spec.InitContainers = []v1.Container{container(h, "first", string(history.Init))}
	}
	if has.second {
		pod.Spec.Containers = append(pod.Spec.Containers, container(h, "second"))
	}
	return pod
}

// assigned binds a pod to a node, and has it depend on a ConfigMap.
func assigned(pod *v1.Pod, node string) *v1.Pod {
	pod.Spec.NodeName = node
	pod.Spec.Containers[0].EnvFrom = []v1.EnvFromSource{{ConfigMapRef: &v1.ConfigMapEnvSource{LocalObjectReference: v1.LocalObjectReference{Name: settingsName}}}}
	return pod
}

func webDeployment(h *host.Host) *appsv1.Deployment {
	labels := map[string]string{"app": webApp}
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: webApp}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(replicas)), Selector: &metav1.LabelSelector{MatchLabels: labels}, RevisionHistoryLimit: new(int32(1)),
		Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: newPod(h, webApp, traits{}).Spec},
		Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxSurge: new(intstr.FromInt(maxSurge)), MaxUnavailable: new(intstr.FromInt(maxUnavailable)),
		}},
	}}
}

func webService() *v1.Service {
	return &v1.Service{ObjectMeta: metav1.ObjectMeta{Name: webApp}, Spec: v1.ServiceSpec{
		Selector: map[string]string{"app": webApp}, Ports: []v1.ServicePort{{Port: 80, TargetPort: intstr.FromInt(8080)}},
	}}
}
