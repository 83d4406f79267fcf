package host

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// The defaults of the control plane and of etcd.
const (
	ControlPlaneDir = "/var/lib/berth-controlplane"
	ControlPlaneURL = "https://127.0.0.1:6443"
	EtcdDir         = "/var/lib/etcd"
	EtcdURL         = "http://127.0.0.1:2379"
)

// ControlPlane is a berth-controlplane. After Stop, Start runs it again on the same folder and port.
type ControlPlane struct {
	*Process
	Dir string
	// Kubeconfig is the path of the administrator's. Config and Client are made from it, with no rate limit.
	Kubeconfig string
	Config     *rest.Config
	Client     *kubernetes.Clientset
	// Flags are those of the next Start.
	Flags []string
	host  *Host
}

// StartControlPlane starts one in ControlPlaneDir, and waits until it is ready.
func (h *Host) StartControlPlane(flags ...string) *ControlPlane {
	h.T.Helper()
	return h.StartControlPlaneIn(ControlPlaneDir, flags...)
}

// StartControlPlaneIn is StartControlPlane with another data folder.
func (h *Host) StartControlPlaneIn(dir string, flags ...string) *ControlPlane {
	h.T.Helper()
	c := &ControlPlane{Dir: dir, Kubeconfig: filepath.Join(dir, "admin.kubeconfig"), Flags: flags, host: h}
	c.Start()
	return c
}

// Start waits until the server is ready.
func (c *ControlPlane) Start() {
	h := c.host
	h.T.Helper()
	c.Process = h.Start(Program("berth-controlplane"), append([]string{"--data-dir=" + c.Dir}, c.Flags...)...)
	h.Eventually(func() (err error) {
		if c.Exited() {
			h.T.Fatal("the control plane exited")
		}
		c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
		if err != nil {
			return fmt.Errorf("loading the administrator's kubeconfig: %w", err)
		}
		c.Config.QPS = -1
		c.Client, err = kubernetes.NewForConfig(c.Config)
		if err != nil {
			return fmt.Errorf("making a client: %w", err)
		}
		return c.Client.RESTClient().Get().AbsPath("/readyz").Timeout(5 * time.Second).Do(h.T.Context()).Error()
	})
}

// Restart stops the server with SIGTERM, runs meanwhile, and starts it again.
func (c *ControlPlane) Restart(meanwhile func()) {
	c.host.T.Helper()
	Equal(c.host, "the control plane's exit code", c.Stop(syscall.SIGTERM), 0)
	meanwhile()
	c.Start()
}

// TryCommand runs a command of berth-controlplane, such as token list, on this server's folder.
func (c *ControlPlane) TryCommand(args ...string) (string, error) {
	return c.host.Try(Program("berth-controlplane"), slices.Concat(args, []string{"--data-dir=" + c.Dir})...)
}

// Command is TryCommand for one that must succeed.
func (c *ControlPlane) Command(args ...string) string {
	c.host.T.Helper()
	return c.host.Run(Program("berth-controlplane"), slices.Concat(args, []string{"--data-dir=" + c.Dir})...)
}

// TryKubectl runs kubectl as the administrator, with the input, and returns what it printed.
func (c *ControlPlane) TryKubectl(input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(c.host.T.Context(), 2*waitTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, Program("kubectl"), c.kubectlArgs(args)...)
	command.Stdin = strings.NewReader(input)
	return runToEnd(command)
}

// Kubectl is TryKubectl for a command that must succeed, and has no input.
func (c *ControlPlane) Kubectl(args ...string) string {
	c.host.T.Helper()
	return c.KubectlWith("", args...)
}

// KubectlWith is Kubectl with input, as for apply -f -.
func (c *ControlPlane) KubectlWith(input string, args ...string) string {
	c.host.T.Helper()
	output, err := c.TryKubectl(input, args...)
	if err != nil {
		c.host.T.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return output
}

// AwaitKubectl repeats a command, given as words, until it succeeds and prints every part.
func (c *ControlPlane) AwaitKubectl(command string, parts ...string) {
	c.host.T.Helper()
	c.host.Eventually(func() error {
		output, err := c.TryKubectl("", strings.Fields(command)...)
		if err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return Missing(output, parts...)
	})
}

// StartKubectl runs kubectl in the background, as for get -w or port-forward.
func (c *ControlPlane) StartKubectl(args ...string) *Process {
	c.host.T.Helper()
	return c.host.Start(Program("kubectl"), c.kubectlArgs(args)...)
}

func (c *ControlPlane) kubectlArgs(args []string) []string {
	return append([]string{"--kubeconfig=" + c.Kubeconfig}, args...)
}

// StartEtcd starts an etcd in EtcdDir that serves EtcdURL, and waits until it is ready. Later flags win.
func (h *Host) StartEtcd(flags ...string) *Process {
	h.T.Helper()
	const health = "http://127.0.0.1:2381"
	etcd := h.Start(Program("etcd"), append([]string{
		"--data-dir=" + EtcdDir, "--listen-client-urls=" + EtcdURL, "--advertise-client-urls=" + EtcdURL, "--listen-metrics-urls=" + health,
		"--heartbeat-interval=20", "--election-timeout=100", "--unsafe-no-fsync", "--log-level=error",
	}, flags...)...)
	h.Eventually(func() error {
		_, err := Get(health + "/health")
		return err
	})
	return etcd
}
