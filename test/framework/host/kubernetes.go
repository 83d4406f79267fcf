package host

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"berth/internal/trust"
)

const (
	// kubernetesEnv names the folder with Kubernetes' programs.
	kubernetesEnv = "KUBERNETES_BIN"
	// KubernetesURL is one port above Berth's, so that both control planes can run on a host.
	KubernetesURL = "https://127.0.0.1:6444"
	// KubernetesLANURL is the same server, as the machines of AddNode reach it.
	KubernetesLANURL = "https://" + LANAddress + ":6444"
	// kubernetesServiceIP is the address of the Service kubernetes.
	kubernetesServiceIP = "10.96.0.1"
	kubernetesDir       = "/etc/kubernetes"
	// frontProxyUser is the API server, when it calls an aggregated one.
	frontProxyUser = "front-proxy-client"
)

// Kubernetes is an unmodified kube-apiserver, with Node and RBAC authorization and NodeRestriction.
type Kubernetes struct {
	*Process
	Etcd *Process
	// CAFile signs every certificate, also the one with which the API server calls a node's port.
	CAFile string
	// Kubeconfig is the path of an administrator's. Config and Client are made from it, with no rate limit.
	Kubeconfig string
	Config     *rest.Config
	Client     *kubernetes.Clientset
	ca         *x509.Certificate
	caKey      *ecdsa.PrivateKey
}

// FindKubernetes says what is wrong with the folder of Kubernetes' programs, if anything.
func FindKubernetes() error {
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"} {
		if _, err := exec.LookPath(KubernetesProgram(name)); err != nil || !filepath.IsAbs(os.Getenv(kubernetesEnv)) {
			return fmt.Errorf("no %s in %s=%q; run make test-interop %[2]s=DIR", name, kubernetesEnv, os.Getenv(kubernetesEnv))
		}
	}
	return nil
}

// KubernetesProgram returns the path of one of Kubernetes' own programs.
func KubernetesProgram(name string) string { return filepath.Join(os.Getenv(kubernetesEnv), name) }

// StartKubernetes starts etcd and the API server, and waits until it is ready. Later flags win.
func (h *Host) StartKubernetes(flags ...string) *Kubernetes {
	h.T.Helper()
	return h.startKubernetes(h.StartEtcd(), flags)
}

// StartDurableKubernetes is StartKubernetes on an etcd that flushes its writes, as Berth's does.
func (h *Host) StartDurableKubernetes(flags ...string) *Kubernetes {
	h.T.Helper()
	return h.startKubernetes(h.StartEtcd("--unsafe-no-fsync=false"), flags)
}

// StartKubernetesOnLAN is StartKubernetes for the machines of AddNode. Their pods reach it through the Service kubernetes,
// and it can serve aggregated APIs, if the host has routes to the pods.
func (h *Host) StartKubernetesOnLAN(flags ...string) *Kubernetes {
	h.T.Helper()
	return h.StartKubernetes(slices.Concat([]string{
		"--advertise-address=" + LANAddress, "--endpoint-reconciler-type=lease", "--enable-aggregator-routing",
		"--requestheader-client-ca-file=" + certificatePath("ca"), "--requestheader-allowed-names=" + frontProxyUser,
		"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group", "--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file=" + certificatePath(frontProxyUser), "--proxy-client-key-file=" + keyPath(frontProxyUser),
	}, flags)...)
}

func (h *Host) startKubernetes(etcd *Process, flags []string) *Kubernetes {
	h.T.Helper()
	h.Must(FindKubernetes())
	k := &Kubernetes{Process: &Process{host: h}, Etcd: etcd}
	k.CAFile, _ = k.issue("ca", &x509.Certificate{Subject: pkix.Name{CommonName: "kubernetes"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
	serving, servingKey := k.issue("apiserver", &x509.Certificate{
		Subject: pkix.Name{CommonName: "kube-apiserver"}, DNSNames: []string{"kubernetes.default.svc"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.ParseIP(NodeIP), net.ParseIP(LANAddress), net.ParseIP(kubernetesServiceIP)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	toNodes, toNodesKey := k.issueClient("kube-apiserver-kubelet-client", "system:masters")
	k.issueClient(frontProxyUser)
	k.Kubeconfig = k.KubeconfigFor("admin", "system:masters")
	k.Process = h.Start(KubernetesProgram("kube-apiserver"), slices.Concat([]string{
		"--etcd-servers=" + EtcdURL, "--secure-port=6444", "--advertise-address=" + NodeIP, "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.96.0.0/16", "--allow-privileged",
		"--tls-cert-file=" + serving, "--tls-private-key-file=" + servingKey, "--client-ca-file=" + k.CAFile,
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-signing-key-file=" + servingKey, "--service-account-key-file=" + serving,
		"--kubelet-client-certificate=" + toNodes, "--kubelet-client-key=" + toNodesKey, "--kubelet-preferred-address-types=InternalIP",
	}, flags)...)

	var err error
	k.Config, err = clientcmd.BuildConfigFromFlags("", k.Kubeconfig)
	h.Must(err)
	k.Config.QPS = -1
	k.Client, err = kubernetes.NewForConfig(k.Config)
	h.Must(err)
	h.Eventually(func() error {
		select {
		case <-k.exited:
			h.T.Fatal("kube-apiserver exited")
		default:
		}
		if err := k.Client.RESTClient().Get().AbsPath("/readyz").Timeout(5 * time.Second).Do(h.T.Context()).Error(); err != nil {
			return fmt.Errorf("checking readiness: %w", err)
		}
		_, err := k.Client.CoreV1().Namespaces().Get(h.T.Context(), metav1.NamespaceDefault, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("getting the default namespace: %w", err)
		}
		return nil
	})
	return k
}

// StartControllers is LaunchControllers and AwaitControllers.
func (k *Kubernetes) StartControllers(flags ...string) {
	k.host.T.Helper()
	k.LaunchControllers(flags...)
	k.AwaitControllers()
}

// LaunchControllers starts kube-scheduler, and kube-controller-manager with the flags.
func (k *Kubernetes) LaunchControllers(flags ...string) []*Process {
	h := k.host
	h.T.Helper()
	common := []string{"--kubeconfig=" + k.Kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=1000"}
	scheduler := h.Start(KubernetesProgram("kube-scheduler"), common...)
	manager := h.Start(KubernetesProgram("kube-controller-manager"), slices.Concat(common, []string{
		// Its default is a folder of the real machine, which it would create.
		"--flex-volume-plugin-dir=" + filepath.Join(kubernetesDir, "plugins"),
		"--root-ca-file=" + k.CAFile,
	}, flags)...)
	return []*Process{scheduler, manager}
}

// AwaitControllers waits until the default namespace has what a pod needs: a service account, and the CA for its token's volume.
func (k *Kubernetes) AwaitControllers() {
	h := k.host
	h.T.Helper()
	h.Eventually(func() error {
		if _, err := k.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(h.T.Context(), "default", metav1.GetOptions{}); err != nil {
			return fmt.Errorf("getting the default service account: %w", err)
		}
		_, err := k.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Get(h.T.Context(), "kube-root-ca.crt", metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("getting the CA's ConfigMap: %w", err)
		}
		return nil
	})
}

// NodeKubeconfig returns the path of a kubeconfig with a node's identity.
func (k *Kubernetes) NodeKubeconfig(node string) string {
	return k.KubeconfigFor(trust.NodeUserPrefix+node, trust.NodeGroup)
}

// KubeconfigFor returns the path of a kubeconfig for any user.
func (k *Kubernetes) KubeconfigFor(user string, groups ...string) string {
	certificate, key := k.issueClient(user, groups...)
	path := strings.TrimSuffix(certificate, ".crt") + ".kubeconfig"
	k.host.Must(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: KubernetesURL, CertificateAuthority: k.CAFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {ClientCertificate: certificate, ClientKey: key}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, path))
	return path
}

// TryKubectl runs Kubernetes' own kubectl as the administrator, with the input, and returns what it printed.
func (k *Kubernetes) TryKubectl(input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(k.host.T.Context(), 2*waitTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, KubernetesProgram("kubectl"), append([]string{"--kubeconfig=" + k.Kubeconfig}, args...)...)
	command.Stdin = strings.NewReader(input)
	return runToEnd(command)
}

// Kubectl is TryKubectl for a command that must succeed, and has no input.
func (k *Kubernetes) Kubectl(args ...string) string {
	k.host.T.Helper()
	output, err := k.TryKubectl("", args...)
	if err != nil {
		k.host.T.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return output
}

func (k *Kubernetes) issueClient(user string, groups ...string) (certificateFile, keyFile string) {
	return k.issue(strings.ReplaceAll(user, ":", "-"), &x509.Certificate{
		Subject: pkix.Name{CommonName: user, Organization: groups}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// issue writes a certificate and its new key. The first one signs itself, and all that follow.
func (k *Kubernetes) issue(name string, template *x509.Certificate) (certificateFile, keyFile string) {
	h := k.host
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	h.Must(err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	if k.ca == nil {
		k.ca, k.caKey = template, key
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, k.ca, key.Public(), k.caKey)
	h.Must(err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	h.Must(err)
	certificateFile, keyFile = certificatePath(name), keyPath(name)
	h.Write(certificateFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	h.Write(keyFile, string(keyPEM))
	return certificateFile, keyFile
}

func certificatePath(name string) string { return filepath.Join(kubernetesDir, name+".crt") }

func keyPath(name string) string { return filepath.Join(kubernetesDir, name+".key") }
