package bench

import (
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

const (
	serviceCount = 1000
	starts       = 3
	changes      = 30
	// firstPort and the next answer with their own number.
	firstPort = 9000
)

// services are Services of three endpoints each, all on the host's own addresses.
type services struct {
	h         *host.Host
	api       *host.Kubernetes
	addresses []string
	// probe is the slice of one more Service, with one endpoint that changes.
	probe *discoveryv1.EndpointSlice
}

func TestProgrammingServices(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		h.Outside()
		s := &services{h: h, api: h.StartKubernetes()}
		s.create()
		kubeconfig := "--kubeconfig=" + s.api.Kubeconfig
		kubeProxy := func(mode string) []string {
			return []string{host.KubernetesProgram("kube-proxy"), kubeconfig, "--proxy-mode=" + mode, "--conntrack-max-per-core=0", "--oom-score-adj=0",
				"--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0", "--kube-api-qps=1000", "--kube-api-burst=1000", "--iptables-min-sync-period=0"}
		}
		table := fmt.Sprintf("\n%-22s %22s %22s", "median, and ratio", fmt.Sprint("start, ", serviceCount, " Services"), "one endpoint")
		var own [2]time.Duration
		for i, proxy := range []struct {
			name    string
			command []string
		}{
			{"Berth", []string{host.Program("berth-agent"), kubeconfig, "--cluster-network=on"}},
			{"kube-proxy, nftables", kubeProxy("nftables")},
			{"kube-proxy, iptables", kubeProxy("iptables")},
		} {
			start, change := s.measure(proxy.command)
			if i == 0 {
				own = [2]time.Duration{start, change}
			}
			table += fmt.Sprintf("\n%-22s %15s %5.1fx %15s %5.1fx", proxy.name, start.Round(time.Millisecond), start.Seconds()/own[0].Seconds(),
				change.Round(100*time.Microsecond), change.Seconds()/own[1].Seconds())
		}
		t.Log(table)
	})
}

func (s *services) create() {
	h, ctx := s.h, s.h.T.Context()
	own := []string{host.NodeIP, "192.0.2.11", "192.0.2.12"}
	h.Shell(`for address; do ip addr add "$address/24" dev uplink; done`, own[1:]...)
	for port := firstPort; port <= firstPort+1; port++ {
		s.answerWithPort(port)
	}
	_, err := s.api.Client.CoreV1().Nodes().Create(ctx, &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: host.NodeName}, Status: v1.NodeStatus{
		Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: host.NodeIP}},
	}}, metav1.CreateOptions{})
	h.Must(err)
	s.addresses = make([]string, serviceCount+1)
	var writers errgroup.Group
	writers.SetLimit(8)
	for i := range s.addresses {
		writers.Go(func() error {
			name := fmt.Sprint("service-", i)
			service, err := s.api.Client.CoreV1().Services("default").Create(ctx, &v1.Service{
				ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.ServiceSpec{Ports: []v1.ServicePort{{Port: 80}}},
			}, metav1.CreateOptions{})
			if err != nil {
				return err
			}
			slice := &discoveryv1.EndpointSlice{
				ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}}, AddressType: discoveryv1.AddressTypeIPv4,
				Ports: []discoveryv1.EndpointPort{{Name: new(""), Port: new(int32(firstPort))}},
			}
			for _, address := range own {
				slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{address}})
			}
			s.addresses[i] = service.Spec.ClusterIP
			if i == serviceCount {
				slice.Endpoints = slice.Endpoints[:1]
			}
			slice, err = s.api.Client.DiscoveryV1().EndpointSlices("default").Create(ctx, slice, metav1.CreateOptions{})
			if i == serviceCount {
				s.probe = slice
			}
			return err
		})
	}
	h.Must(writers.Wait())
}

func (s *services) answerWithPort(port int) {
	listener, err := net.Listen("tcp4", fmt.Sprint(":", port))
	s.h.Must(err)
	s.h.T.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = fmt.Fprint(conn, port)
			_ = conn.Close()
		}
	}()
}

// await asks about once a millisecond. A connection that no rule takes gets no answer, so it is given up quickly.
func (s *services) await(address string, port int32) {
	ticker := time.NewTicker(time.Millisecond)
	defer ticker.Stop()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); <-ticker.C {
		if conn, err := net.DialTimeout("tcp4", address+":80", 5*time.Millisecond); err == nil {
			answer, _ := io.ReadAll(conn)
			_ = conn.Close()
			if string(answer) == fmt.Sprint(port) {
				return
			}
		}
	}
	s.h.T.Fatalf("%s does not lead to port %d", address, port)
}

// measure times a start up to the first connection, after which every Service must work, and a write up to its effect.
func (s *services) measure(command []string) (start, change time.Duration) {
	h, probe := s.h, s.addresses[serviceCount]
	var startTimes, changeTimes []time.Duration
	for range starts {
		h.Run("nft", "flush", "ruleset")
		began := time.Now()
		process := h.Start(command[0], command[1:]...)
		s.await(probe, *s.probe.Ports[0].Port)
		startTimes = append(startTimes, time.Since(began))
		for _, address := range s.addresses[:serviceCount] {
			s.await(address, firstPort)
		}
		for range changes / starts {
			*s.probe.Ports[0].Port ^= 1
			began = time.Now()
			var err error
			s.probe, err = s.api.Client.DiscoveryV1().EndpointSlices("default").Update(h.T.Context(), s.probe, metav1.UpdateOptions{})
			h.Must(err)
			s.await(probe, *s.probe.Ports[0].Port)
			changeTimes = append(changeTimes, time.Since(began))
		}
		process.Stop(syscall.SIGKILL)
		h.Shell("rm -rf " + host.RootDir)
	}
	return median(startTimes), median(changeTimes)
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
