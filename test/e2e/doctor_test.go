package e2e

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"berth/test/framework/host"
)

// doctor runs berth-agent doctor after a script, in a mount namespace of their own.
func doctor(h *host.Host, script string, flags ...string) (report string, code int) {
	h.T.Helper()
	process := h.Start("unshare", slices.Concat([]string{"--mount", "sh", "-ec", script + "\n" + `exec $AS "$@"`, "sh", host.Program("berth-agent"), "doctor"}, h.AgentFlags(), flags)...)
	code = process.Wait()
	return process.Output(), code
}

func expectHealthy(h *host.Host, parts ...string) {
	h.T.Helper()
	report, code := doctor(h, "")
	host.Equal(h, "exit code", code, 0)
	h.Contains(report, parts...)
	h.Lacks(report, "FAILED", "not checked")
}

// expectFailure requires that one check fails, with the cause and the remedy, and no other.
func expectFailure(h *host.Host, check, cause, remedy, script string, flags ...string) {
	h.T.Helper()
	report, code := doctor(h, script, flags...)
	finding := fmt.Sprintf(`(?m)^%s +FAILED .*%s.*\n +remedy: .*%s`, check, regexp.QuoteMeta(cause), regexp.QuoteMeta(remedy))
	if code != 1 || !regexp.MustCompile(finding).MatchString(report) || host.Missing(report, "these checks failed: "+check+"\n") != nil {
		h.T.Errorf("exit code %d; want %s alone to fail with %q and %q:\n%s", code, check, cause, remedy, report)
	}
}

func TestDoctorChangesNothingAndAcceptsARunningAgent(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		const state = `nft --stateless list ruleset 2>&1; ip -o link; cat /proc/sys/net/ipv4/ip_forward; ls -A /run /var/lib /etc; ctr namespaces ls`
		before := h.Shell(state)
		expectHealthy(h, h.Runtime+" ", "the built-in bridge on 10.87.0.0/16, with bridge, host-local", "10255/tcp is free", "has not joined")
		host.Equal(h, "the machine", h.Shell(state), before)

		h.StartAgent()
		h.Apply(h.Pod("web"))
		h.AwaitReady("web")
		expectHealthy(h, "10255/tcp is the running agent's")

		report, code := doctor(h, `cp "$1" /run/agent; cp "$(dirname "$1")/berth-helper" /run/; shift; set -- /run/agent "$@"; chmod 755 /var/lib; AS="setpriv --reuid=65534 --regid=65534 --clear-groups"`)
		host.Equal(h, "exit code without root", code, 0)
		for _, check := range []string{"runtime", "firewall", "ports", "control plane"} {
			h.Contains(report, fmt.Sprintf("%-13s  not checked  only root can see", check))
		}
		h.Contains(report, "cgroups        ok", "cni            ok", "with sudo")

		h.Shell("echo 0 >/proc/sys/net/ipv4/ip_forward")
		expectFailure(h, "forwarding", "reach nothing", "sysctl -w net.ipv4.ip_forward=1", "")
	})
}

func TestDoctorFindsWhatIsBrokenOnTheMachine(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		expectFailure(h, "cgroups", "lacks the controllers for cpu", "cgroup_enable=", "mount -t tmpfs none /sys/fs/cgroup")
		expectFailure(h, "cgroups", "read-only", "for writing", `for m in $(findmnt -nl -t cgroup,cgroup2 -o TARGET); do mount -o remount,bind,ro "$m"; done`)
		expectFailure(h, "cgroups", "systemd does not run", "--cgroup-driver", "", "--cgroup-driver=systemd")

		expectFailure(h, "cni", `"bridge" is not in /run`, "containernetworking-plugins", "", "--cni-bin-dir=/run")
		expectFailure(h, "cni", "cannot be run", "chmod +x", "mkdir /run/plugins; cd /run/plugins; touch bridge host-local portmap", "--cni-bin-dir=/run/plugins")
		expectFailure(h, "cni", "10-bad.conflist", "fix or remove", "mkdir /run/net.d; echo { >/run/net.d/10-bad.conflist", "--cni-conf-dir=/run/net.d")
		h.Shell("ip link add office type veth peer name office-peer; ip addr add 10.87.3.1/24 dev office; ip link set office up")
		expectFailure(h, "cni", "overlaps the route to 10.87.3.0/24 on office", "--pod-cidr", "")
		h.Shell("ip link del office")

		report, _ := doctor(h, "PATH=/run")
		h.Contains(report, "firewall       ok           nftables takes the place of iptables")
		h.Shell("nft 'add table ip last; add chain ip last passing { type filter hook forward priority 0; }; add rule ip last passing counter reject'")
		expectFailure(h, "firewall", "ip last passing drops every", `iifname "berth0" accept`, "")
		h.Shell("nft delete table ip last")
		h.Shell("nft 'add table inet mine; add chain inet mine passing { type filter hook forward priority 0; policy drop; }'")
		expectFailure(h, "firewall", "inet mine passing drops every", `iifname "berth0" accept`, "")
		h.Shell(`nft 'add rule inet mine passing iifname "berth0" accept; add rule inet mine passing oifname "berth0" accept'`)
		expectHealthy(h, "firewall       ok")

		expectFailure(h, "forwarding", "read-only", "net.ipv4.ip_forward=1", "mount --bind /proc/sys /proc/sys; mount -o remount,bind,ro /proc/sys")

		squatter, err := net.Listen("tcp", ":10255")
		h.Must(err)
		expectFailure(h, "ports", "10255/tcp is held by e2e.test (process", "--status-addr", "")
		h.Must(squatter.Close())
		expectFailure(h, "ports", "192.0.2.9 is not an address of this machine", "--status-addr", "", "--status-addr=192.0.2.9:10255")

		const small = "mkdir -p /run/small; mount -t tmpfs -o size=1m none /run/small; "
		expectFailure(h, "disk", "nodefs.available is below", "free some space", small+"head -c 1000000 /dev/zero >/run/small/filler",
			"--root-dir=/run/small/berth", "--eviction-hard=nodefs.available<10%")
		expectFailure(h, "disk", "read-only", "for writing", small+"mount -o remount,ro /run/small", "--root-dir=/run/small/berth")

		// A runtime that hangs must not hang the doctor.
		h.SignalRuntime(syscall.SIGSTOP)
		expectFailure(h, "runtime", "containerd at "+host.ContainerdSocket, "start it", "")
		h.StopRuntime(syscall.SIGKILL)
		expectFailure(h, "runtime", "refused", "start it", "")
	})
}

func TestDoctorFindsWhatIsBrokenInACluster(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		plane := h.StartControlPlane()
		h.Run(host.Program("berth-agent"), plane.JoinArgs("127.0.0.1:6443")...)
		expectHealthy(h, "the agent will register node test-host", "the cluster's network, which needs no plugin", "of the control plane's", "10250/tcp is free")
		agent := h.StartAgent()
		h.Eventually(func() error {
			report, _ := doctor(h, "")
			return host.Missing(report, "knows node test-host", "10250/tcp is the running agent's", "10251/udp is the running agent's", "10253/tcp is the running helper's")
		})
		agent.Stop(syscall.SIGTERM)

		expectFailure(h, "control plane", "act as node other", "--hostname-override", "", "--hostname-override=other")
		expectFailure(h, "control plane", "cannot use the kubeconfig", "fix it", "", "--kubeconfig=/run/absent")
		plane.Command("claim", "delete", host.NodeName)
		h.Eventually(func() error {
			report, _ := doctor(h, "")
			return host.Missing(report, "control plane  FAILED", "join again")
		})
		plane.Stop(syscall.SIGKILL)
		expectFailure(h, "control plane", "127.0.0.1:6443 does not answer", "start the control plane", "")

		// The machine's clock is not the test's to set, so it is the server's that is wrong.
		late := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Date", time.Now().Add(-90*time.Minute-30*time.Second).UTC().Format(http.TimeFormat))
			if r.URL.Path != "/version" {
				w.WriteHeader(http.StatusNotFound)
			}
			_, _ = fmt.Fprint(w, `{"gitVersion": "v1.34.0"}`)
		}))
		defer late.Close()
		authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: late.Certificate().Raw}))
		const kubeconfig = "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %q}}]}"
		h.Write("/run/late", "# A server whose clock is late.\n"+fmt.Sprintf(kubeconfig, late.URL, authority))
		expectFailure(h, "clock", "s ahead of the control plane's", "timedatectl set-ntp true", "", "--kubeconfig=/run/late", "--cluster-network=on")
		report, _ := doctor(h, "", "--kubeconfig=/run/late")
		h.Contains(report, "cni            FAILED       assigned pods wait: /etc/cni/net.d has no CNI configuration", "remedy: install the cluster's CNI plugin")
		h.Write("/run/stranger", "# A server of another CA.\n"+fmt.Sprintf(kubeconfig, late.URL, ""))
		expectFailure(h, "control plane", "is not trusted", "join again", "", "--kubeconfig=/run/stranger")
	})
}
