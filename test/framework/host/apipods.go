package host

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// APIPods are the pods in an API server's default namespace.
type APIPods struct {
	corev1.PodInterface
	host *Host
}

// PodsOf works with Berth's control plane and with Kubernetes.
func (h *Host) PodsOf(client kubernetes.Interface) APIPods {
	return APIPods{client.CoreV1().Pods(metav1.NamespaceDefault), h}
}

// Assign creates a pod that is bound to the host's node.
func (p APIPods) Assign(pod *v1.Pod) *v1.Pod {
	p.host.T.Helper()
	pod.Spec.NodeName = NodeName
	created, err := p.Create(p.host.T.Context(), pod, metav1.CreateOptions{})
	p.host.Must(err)
	return created
}

// Run assigns pods, and waits until they are ready and each workload has announced itself.
func (p APIPods) Run(pods ...*v1.Pod) {
	p.host.T.Helper()
	for _, pod := range pods {
		p.Assign(pod)
	}
	for _, pod := range pods {
		p.Await(pod.Name, IsReady)
		for _, container := range pod.Spec.Containers {
			p.host.Evidence.Await(container.Name + " start")
		}
	}
}

// Await waits until holds is true of a pod.
func (p APIPods) Await(name string, holds func(*v1.Pod) bool) (pod *v1.Pod) {
	p.host.T.Helper()
	p.host.Eventually(func() (err error) {
		pod, err = p.Get(p.host.T.Context(), name, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("getting the pod: %w", err)
		}
		if !holds(pod) {
			return fmt.Errorf("pod %s is not as expected:\n%s", name, JSON(p.host, pod.Status))
		}
		return nil
	})
	return pod
}

// AwaitGone waits until no pod has the name.
func (p APIPods) AwaitGone(name string) {
	p.host.T.Helper()
	p.host.Eventually(func() error {
		pod, err := p.Get(p.host.T.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err == nil {
			err = fmt.Errorf("pod %s is still there:\n%s", name, JSON(p.host, pod.Status))
		}
		return err
	})
}

// Follow watches a pod from now on. The function waits for its removal, and returns each version, the last included.
func (p APIPods) Follow(name string) (history func() []*v1.Pod) {
	p.host.T.Helper()
	watch, err := p.Watch(p.host.T.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	p.host.Must(err)
	return func() (versions []*v1.Pod) {
		p.host.T.Helper()
		defer watch.Stop()
		p.AwaitGone(name)
		for event := range watch.ResultChan() {
			versions = append(versions, event.Object.(*v1.Pod))
			if event.Type == "DELETED" {
				break
			}
		}
		return versions
	}
}

// Join runs the command that token create prints, with another address if one is given, and with more flags.
func (c *ControlPlane) Join(address string, flags ...string) (string, error) {
	c.host.T.Helper()
	return c.host.Try(Program("berth-agent"), slices.Concat(c.JoinArgs(address), flags)...)
}

// JoinArgs are the arguments of a new join command.
func (c *ControlPlane) JoinArgs(address string, tokenFlags ...string) []string {
	c.host.T.Helper()
	_, command, _ := strings.Cut(c.Command(append([]string{"token", "create"}, tokenFlags...)...), "berth-agent ")
	args := strings.Fields(command)
	flags := slices.Index(args, "--token")
	args = args[:flags+4]
	if address != "" {
		args = slices.Replace(args, 1, flags, "https://"+address)
	}
	return args
}
