package control

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/status/workloads"
)

// resolve tells a pod from another object. For a pod it returns a target that has only the pod's name, and no item.
// A/B is a pod B in the namespace A if there is one, and otherwise B of the kind A. A lone name that no pod has is a workload's.
func (s Server) resolve(target Target, report workloads.Report) (Target, *workloads.Item, error) {
	first, name, hasSlash := strings.Cut(target.Name, "/")
	pod := target
	if hasSlash {
		pod.Namespace, pod.Name = first, name
	}
	if len(s.Store.Describe(pod.Namespace, pod.Name)) > 0 && (hasSlash || !s.isOnlyGone(pod, report)) {
		return pod, nil, nil
	}
	if !hasSlash {
		item, err := findItem(report, "", target.Namespace, target.Name)
		if errors.Is(err, errNotFound) {
			return pod, nil, nil
		}
		return target, item, err
	}
	kind, err := findKind(first)
	switch {
	case err != nil:
		// Then it is a namespace.
		item, _ := findItem(report, "", first, name)
		return pod, item, nil //nolint:nilerr // See above.
	case kind.Kind == "Pod":
		target.Name = name
		return target, nil, nil
	}
	item, err := findItem(report, kind.Kind, target.Namespace, name)
	if errors.Is(err, errNotFound) {
		err = s.errMissing(kind.Kind, name, "berth-agent get "+kind.Resource)
	}
	return target, item, err
}

// isOnlyGone reports whether a bare pod has lately made way for a workload of its name.
func (s Server) isOnlyGone(pod Target, report workloads.Report) bool {
	item, _ := findItem(report, "", pod.Namespace, pod.Name)
	_, err := s.findPod(pod)
	return item != nil && err != nil
}

var errNotFound = errors.New("not found")

// findItem looks among the workloads if kind is "", and in all namespaces if namespace is.
func findItem(report workloads.Report, kind, namespace, name string) (*workloads.Item, error) {
	items := report.Items()
	if kind == "" {
		items = items[:len(report.Workloads)]
	}
	for _, workload := range report.Workloads {
		items = append(items, runsOf(workload, kind)...)
	}
	items = slices.DeleteFunc(items, func(item workloads.Item) bool {
		return item.Name != name || cmp.Or(kind, item.Kind) != item.Kind || item.Namespace != "" && cmp.Or(namespace, item.Namespace) != item.Namespace
	})
	switch {
	case len(items) == 0:
		return nil, errNotFound
	case len(items) > 1 && items[0].Kind == items[1].Kind:
		return nil, fmt.Errorf("there is a %s %s in both %s and %s; add --namespace", items[0].Kind, name, items[0].Namespace, items[1].Namespace)
	case len(items) > 1:
		return nil, fmt.Errorf("there is both a %s and a %s; write KIND/NAME", items[0].Ref(), items[1].Ref())
	}
	return &items[0], nil
}

// runsOf has the Jobs of a CronJob, if Jobs are asked for.
func runsOf(cron workloads.Workload, kind string) (items []workloads.Item) {
	if cron.Schedule != nil && kind == "Job" {
		for _, run := range cron.Schedule.Runs {
			items = append(items, run.Job.Item)
		}
	}
	return items
}

// errMissing names the manifests with errors, in which it may be.
func (s Server) errMissing(kind, name, listCommand string) error {
	if bad := workloads.BadFiles(s.Workloads.Sources()); len(bad) > 0 {
		return fmt.Errorf("there is no %s %s, but it may be in a manifest that has an error: %s", kind, name, strings.Join(bad, "; "))
	}
	return fmt.Errorf("there is no %s %s; %s lists them", kind, name, listCommand)
}

func (s Server) errNoPod(target Target) error {
	return s.errMissing("pod", target.Name, "berth-agent pods")
}

func errAmbiguous(target Target, first, second string) error {
	return fmt.Errorf("there is a pod %s in both %s and %s; write NAMESPACE/NAME", target.Name, first, second)
}

// findPod takes the name with or without the node's.
func (s Server) findPod(target Target) (*v1.Pod, error) {
	pods := slices.DeleteFunc(s.Store.Pods(), func(pod *v1.Pod) bool {
		return target.Namespace != "" && pod.Namespace != target.Namespace || !desired.IsCalled(pod, target.Name)
	})
	if len(pods) == 0 {
		return nil, s.errNoPod(target)
	}
	if first, last := pods[0].Namespace, pods[len(pods)-1].Namespace; first != last {
		return nil, errAmbiguous(target, first, last)
	}
	// While a pod is being replaced, the older one has the containers.
	return pods[0], nil
}

// choosePod takes the newest that has started. With ready, one that is ready goes first.
func (s Server) choosePod(report workloads.Report, item workloads.Item, ready bool) (chosen *v1.Pod, among int, err error) {
	pods := report.PodsOf(item.Ref())
	best := 0
	for _, candidate := range pods {
		pod := s.Store.Entry(candidate.UID).Pod
		if pod == nil {
			continue
		}
		rank := 1
		for weight, holds := range map[int]bool{8: ready && candidate.Ready, 4: hasStarted(pod), 2: pod.DeletionTimestamp == nil} {
			if holds {
				rank += weight
			}
		}
		if rank >= best {
			chosen, best = pod, rank
		}
	}
	if chosen == nil {
		return nil, 0, fmt.Errorf("%s has no pod. %s", item.Ref(), item.Summary)
	}
	return chosen, len(pods), nil
}

func hasStarted(pod *v1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c v1.ContainerStatus) bool { return c.ContainerID != "" })
}

// findContainer defaults as kubectl does.
func findContainer(pod *v1.Pod, name string) (string, error) {
	var names []string
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		names = append(names, container.Name)
	}
	name = cmp.Or(name, pod.Annotations["kubectl.kubernetes.io/default-container"], cmp.Or(names...))
	if podspec.Container(&pod.Spec, name) == nil {
		return "", fmt.Errorf("pod %s has no container %q; it has %s", pod.Name, name, strings.Join(names, ", "))
	}
	return name, nil
}
