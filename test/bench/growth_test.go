package bench

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

// TestGrowth measures what one careless object, or a heap of them, costs.
func TestGrowth(t *testing.T) {
	samples := newJournal(t)
	samples.measure(t, "writes", berth, "", rewriteConfigMap)
	samples.measure(t, "replicas", berth, "", askForManyReplicas)
	samples.measure(t, "annotations", berth, host.Containerd, annotatePod)
	for _, count := range []int{250, 500, 1000, 1900} {
		samples.measure(t, fmt.Sprint("waiting-", count), berth, host.Containerd, func(h *host.Host, record recorder) { addWaitingPods(h, record, count) })
	}
	if !host.Inside() {
		for _, s := range samples.read(t) {
			fmt.Printf("| %s | %.2f |\n", s.Metric, s.Value)
		}
	}
}

// procNumber reads the number after a key in one of a process's files.
func procNumber(h *host.Host, process *host.Process, file, key string) float64 {
	found := regexp.MustCompile(`(?m)^` + key + `:\s*(\d+)`).FindStringSubmatch(h.Read(fmt.Sprintf("/proc/%d/%s", process.PID(), file)))
	number, err := strconv.ParseFloat(found[1], 64)
	h.Must(err)
	return number
}

func megabyteConfigMap(name string, version int) *v1.ConfigMap {
	return &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"data": fmt.Sprint(version, strings.Repeat("x", 1_000_000))}}
}

func rewriteConfigMap(h *host.Host, record recorder) {
	plane := h.StartControlPlane("--profiling")
	ctx, configMaps := h.T.Context(), plane.Client.CoreV1().ConfigMaps("default")
	_, err := configMaps.Create(ctx, megabyteConfigMap("large", 0), metav1.CreateOptions{})
	h.Must(err)
	peak := 0.0
	for i := range 600 {
		_, err := configMaps.Update(ctx, megabyteConfigMap("large", i+1), metav1.UpdateOptions{})
		h.Must(err)
		peak = max(peak, procNumber(h, plane.Process, "status", "RssAnon"))
	}
	h.Must(configMaps.Delete(ctx, "large", metav1.DeleteOptions{}))
	record("600 writes of a 1 MB ConfigMap: peak resident MiB", procNumber(h, plane.Process, "status", "VmHWM")/1024)
	record("The same without etcd's mapped file", peak/1024)
	profile := plane.Kubectl("get", "--raw", "/debug/pprof/heap?gc=1&debug=1")
	live, err := strconv.ParseFloat(regexp.MustCompile(`# HeapAlloc = (\d+)`).FindStringSubmatch(profile)[1], 64)
	h.Must(err)
	record("Live heap once it is deleted, MiB", live/(1<<20))
}

func askForManyReplicas(h *host.Host, record recorder) {
	plane := h.StartControlPlane()
	plane.Kubectl("create", "deployment", "huge", "--image=app", "--replicas=100000")
	<-time.After(30 * time.Second)
	record("100,000 replicas that fit nowhere, after 30 s: peak resident MiB", procNumber(h, plane.Process, "status", "VmHWM")/1024)
}

func annotatePod(h *host.Host, record recorder) {
	plane := h.StartControlPlane()
	_, err := plane.Join("127.0.0.1:6443")
	h.Must(err)
	agent := h.StartAgent()
	pod := h.Pod("app")
	for i := range 10 {
		name := fmt.Sprint("large-", i)
		_, err := plane.Client.CoreV1().ConfigMaps("default").Create(h.T.Context(), megabyteConfigMap(name, i), metav1.CreateOptions{})
		h.Must(err)
		source := &v1.ConfigMapVolumeSource{LocalObjectReference: v1.LocalObjectReference{Name: name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: name, VolumeSource: v1.VolumeSource{ConfigMap: source}})
		pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, v1.VolumeMount{Name: name, MountPath: "/" + name})
	}
	h.PodsOf(plane.Client).Run(pod)
	annotate := func(value int) {
		plane.Kubectl("annotate", "--overwrite", "pod", "app", fmt.Sprint("note=value-", value))
		h.Eventually(func() error {
			_, err := h.Try("grep", "-rq", fmt.Sprint("value-", value), host.RootDir+"/sources")
			return err
		})
	}
	annotate(10)
	before := procNumber(h, agent.Process, "io", "wchar")
	for i := range 10 {
		annotate(20 + i)
	}
	record("Ten annotations of a pod with 10 MB of ConfigMaps: MiB that the agent writes", (procNumber(h, agent.Process, "io", "wchar")-before)/(1<<20))
}

func addWaitingPods(h *host.Host, record recorder, count int) {
	for file := range count / 50 {
		var documents []string
		for i := range 50 {
			pod := h.Pod(fmt.Sprint("waiting-", file, "-", i))
			pod.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse("1000")}
			documents = append(documents, host.JSON(h, pod))
		}
		h.Write(fmt.Sprintf("%s/waiting-%d.yaml", host.ManifestDir, file), strings.Join(documents, "---\n"))
	}
	agent := h.StartAgent()
	began := time.Now()
	h.Apply(h.Pod("fits"))
	record(fmt.Sprintf("%d waiting static pods: seconds until one that fits runs", count), h.Evidence.Await("fits start").Sub(began).Seconds())
	seconds := func() float64 {
		ticks, err := strconv.ParseFloat(h.Shell(`awk '{print $14+$15}' /proc/$1/stat`, strconv.Itoa(agent.PID())), 64)
		h.Must(err)
		return ticks / 100
	}
	for last := -1.0; seconds()-last > 0.02; <-time.After(time.Second) {
		last = seconds()
	}
	record(fmt.Sprintf("%d waiting static pods: the agent's CPU seconds", count), seconds())
}
