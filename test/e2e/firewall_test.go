package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

// awaitAnswer waits until a URL gives the answer.
func awaitAnswer(h *host.Host, get func(string) (string, error), url, want string) {
	h.T.Helper()
	h.Eventually(func() error {
		if got, err := get(url); err != nil || got != want {
			return fmt.Errorf("%s gives %q (%v), want %q", url, got, err, want)
		}
		return nil
	})
}

func fromPod(h *host.Host, name string) func(string) (string, error) {
	return func(url string) (string, error) { return h.Evidence.Try(name, "get", url) }
}

func TestANeighbourReachesOnlyWhatIsPublished(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		outside, office := h.Outside(), h.AddNode("office", "")
		inOffice := office.ServePeer(office.IP)
		h.Shell(`for range in 10.87.0.0/16 198.51.100.0/24; do ip -n outside route add "$range" via "$1"; done`, host.NodeIP)
		agent := h.StartAgent()
		web := webContainer(h, "web")
		web.Ports[0].HostPort = 18080
		run(h, h.Pod("web", web))
		pod, gateway := "http://"+h.AwaitReady("web").Status.PodIP+":8080/name", "http://"+gatewayServer(h)
		onlyPublished := func(when string) {
			h.T.Helper()
			awaitAnswer(h, outside.Get, "http://"+host.NodeIP+":18080/name", "web")
			awaitAnswer(h, fromPod(h, "web"), inOffice, host.LANAddress)
			h.Unanswered(when, outside.Get, pod, gateway, inOffice)
		}
		onlyPublished("at first")

		h.Run("nft", "flush", "ruleset")
		h.Eventually(func() error { return host.Missing(h.Run("nft", "list", "ruleset"), "berth-ports", "POSTROUTING") })
		agent.Crash(func() { onlyPublished("after a flush, and with the agent down") })

		// Who wants the machine to route says so with a rule, which opens no pod.
		h.Shell("iptables -A FORWARD -i uplink -j ACCEPT; iptables -A FORWARD -o uplink -j ACCEPT")
		awaitAnswer(h, outside.Get, inOffice, host.OutsideIP)
		h.Unanswered("past the administrator's rule", outside.Get, pod)
		h.Shell("iptables -D FORWARD -i uplink -j ACCEPT; iptables -D FORWARD -o uplink -j ACCEPT; iptables -P FORWARD DROP")

		agent.Stop(syscall.SIGTERM)
		agent = h.StartAgent("--pod-access-from=" + host.OutsideIP + "/32")
		awaitAnswer(h, outside.Get, pod, "web")
		h.Unanswered("from a sender that the key does not name", office.Get, pod)

		agent.Stop(syscall.SIGTERM)
		h.Run("ip", "link", "del", "lan")
		berth(h, append([]string{"reset"}, h.AgentFlags()...)...)
		h.Lacks(strings.ToLower(h.Run("nft", "list", "ruleset")), "berth")
		host.Equal(h, "forwarding after a reset", h.Read("/proc/sys/net/ipv4/ip_forward"), "0\n")
	})
}

// releasedRules are those that the first release left in FORWARD, ahead of everybody else's.
const releasedRules = `iptables -I FORWARD -m comment --comment berth -i berth0 -j ACCEPT
	iptables -I FORWARD -m comment --comment berth -o berth0 -m conntrack --ctstate RELATED,ESTABLISHED,DNAT -j ACCEPT`

func TestDockersIsolationAndTheAdministratorsRulesApplyToPods(t *testing.T) {
	t.Parallel()
	startDocker := func(h *host.Host) {
		h.Runtime = host.Docker
		h.StartRuntime()
	}
	for name, start := range map[string]func(h *host.Host, startAgent func()){
		"docker-first": func(h *host.Host, startAgent func()) {
			startDocker(h)
			h.Shell(releasedRules)
			startAgent()
		},
		"legacy-iptables": func(h *host.Host, startAgent func()) {
			h.UseLegacyIPTables()
			startDocker(h)
			h.Shell(releasedRules)
			startAgent()
		},
		// Docker then finds forwarding on, and sets no DROP policy.
		"agent-first": func(h *host.Host, startAgent func()) {
			h.Runtime = host.Containerd
			h.StartRuntime()
			startAgent()
			startDocker(h)
		},
	} {
		t.Run(name, func(t *testing.T) {
			host.On(t, "", func(h *host.Host) {
				outside := h.Outside()
				start(h, func() {
					h.StartAgent("--sync-frequency=1s")
					run(h, h.Pod("client"))
				})
				checkDockersIsolation(h, outside)
			})
		})
	}
}

func checkDockersIsolation(h *host.Host, outside host.Outside) {
	client, internet, published := fromPod(h, "client"), "http://"+host.OutsideIP, "http://"+host.NodeIP+":8099/name"
	// This comes first, as Docker moves DOCKER-USER to the top again with each new network.
	h.Run("iptables", "-I", "DOCKER-USER", "-d", host.OutsideIP, "-j", "DROP")
	h.Unanswered("past DOCKER-USER", client, internet)
	h.Run("iptables", "-F", "DOCKER-USER")

	serve := func(name string, flags ...string) (url string) {
		h.Shell(`name=$1 evidence=$2 image=$3; shift 3; docker run -d --name "$name" -e "WORKLOAD=$name" -v "$evidence:/evidence" "$@" "$image" run --port=8080`,
			append([]string{name, h.Evidence.Dir, h.Registry.Workload()}, flags...)...)
		url = "http://" + h.Run("docker", "inspect", "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", name) + ":8080/name"
		awaitAnswer(h, host.Get, url, name)
		return url
	}
	h.Shell("docker network create --subnet 172.31.1.0/24 private; docker network create --subnet 172.31.2.0/24 -o com.docker.network.bridge.name=backend named")
	named, private, plain := serve("named", "--network=named"), serve("private", "--network=private"), serve("plain")
	serve("published", "--network=private", "-p", "8099:8080")
	h.Shell(`ip -n outside route add 172.31.0.0/16 via "$1"`, host.NodeIP)

	// A bridge with a name of the user's is known only once the agent has seen Docker's rule for it.
	h.Eventually(func() error { return host.Missing(h.Run("iptables", "-S"), "-A BERTH-OUTBOUND -o backend") })
	h.Unanswered("from a pod", client, private, plain, named)
	h.Unanswered("from a neighbour", outside.Get, private)
	awaitAnswer(h, client, internet, host.NodeIP)
	awaitAnswer(h, client, published, "published")
	awaitAnswer(h, outside.Get, published, "published")
	awaitAnswer(h, fromPod(h, "plain"), internet, host.NodeIP)

	h.Shell("iptables -I DOCKER-USER -i berth0 -d 172.31.1.0/24 -j ACCEPT")
	awaitAnswer(h, client, private, "private")

	// A policy that is written as a rule is overruled like the policy itself.
	h.Shell("iptables -F DOCKER-USER; iptables -A FORWARD -j REJECT; iptables -D FORWARD -j BERTH-BRIDGE || true")
	awaitAnswer(h, client, internet, host.NodeIP)
	h.Lacks(h.Run("iptables", "-S", "FORWARD"), "berth0")
}

func TestFirewalldIsNotReloadedAtTheCostOfAnOpenedPort(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		h.Outside()
		h.StartFirewalld()
		h.Run("firewall-cmd", "--add-port=2222/tcp")
		h.Runtime = host.Containerd
		h.StartRuntime()
		h.StartAgent()
		run(h, h.Pod("app"))
		h.AwaitStatus("/readyz", "[-]firewalld failed", "run firewall-cmd --reload")
		expectFailure(h, "firewall", "firewalld rejects pod traffic", "firewall-cmd --reload", "")
		h.Contains(h.Run("firewall-cmd", "--list-ports"), "2222/tcp")

		h.Run("firewall-cmd", "--reload")
		h.AwaitStatus("/readyz", "[+]firewalld ok")
		host.Equal(h, "the source of outbound traffic", h.Evidence.Ask("app", "get", "http://"+host.OutsideIP), host.NodeIP)
	})
}

func TestTheBridgeNeedsNoExtensionOfIPTables(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		outside := h.Outside()
		h.DropIPTablesExtensions()
		h.StartAgent()
		container := h.Container("app", "run", "--port=80")
		container.Ports = []v1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
		run(h, h.Pod("app", container))
		works := func() error {
			source, _ := h.Evidence.Try("app", "get", "http://"+host.OutsideIP)
			name, _ := outside.Get("http://" + host.NodeIP + ":8080/name")
			return host.Missing(source+" "+name, host.NodeIP+" app")
		}
		h.Must(works())
		h.Contains(h.Run("nft", "list", "table", "ip", "berth-forward"), `iifname "uplink" drop`, `oifname "docker*" drop`, "ip daddr 127.0.0.0/8")
		h.Run("nft", "flush", "table", "ip", "berth-forward")
		h.Eventually(works)

		h.Shell("iptables -P FORWARD DROP; iptables -A FORWARD -i elsewhere -j DROP")
		h.AwaitStatus("/readyz", "[-]network failed: iptables drops forwarded packets by default", "kernel-modules-extra")
	})
}
