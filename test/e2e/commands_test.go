package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/host/diskusage"
	"berth/test/framework/host"
)

// lineSpan says which of the workload's numbered lines a text holds, as "FIRST-LAST", or where they break off.
func lineSpan(text string) string {
	first, last := 0, 0
	for line := range strings.Lines(text) {
		number, err := strconv.Atoi(strings.Fields(line + " - -")[1])
		if err != nil || len(strings.TrimSpace(line)) != 99 || first > 0 && number != last+1 {
			return fmt.Sprintf("after %d comes %q", last, line)
		}
		last = number
		if first == 0 {
			first = number
		}
	}
	return fmt.Sprintf("%d-%d", first, last)
}

func awaitLogs(h *host.Host, want string, args ...string) {
	h.T.Helper()
	h.Eventually(func() error {
		return host.Missing("<"+lineSpan(berth(h, append([]string{"logs"}, args...)...))+">", "<"+want+">")
	})
}

func TestLogs(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent("--container-log-max-size=64Ki", "--container-log-max-files=10")
		run(h, h.Pod("pod", h.Container("app"), h.Container("other")))
		h.Evidence.Ask("other", "print", "7-8")
		h.Evidence.Ask("app", "print", "1-10")
		awaitLogs(h, "1-10", "pod")
		awaitLogs(h, "7-8", "default/pod-test-host", "-c", "other")
		middle := time.Now()
		h.Evidence.Ask("app", "print", "11-20")
		awaitLogs(h, "11-20", "pod", "--since-time="+middle.Format(time.RFC3339Nano))
		awaitLogs(h, "1-20", "pod", "--since=1h")
		awaitLogs(h, "18-20", "pod", "--tail=3")
		awaitLogs(h, "0-0", "pod", "--tail=0")
		stamp, line, _ := strings.Cut(berth(h, "logs", "pod", "--tail=1", "--timestamps"), " ")
		printed, err := time.Parse(time.RFC3339Nano, stamp)
		h.Must(err)
		host.Equal(h, "timestamped line", fmt.Sprint(printed.After(middle), printed.Before(time.Now()), lineSpan(line)), "true true20-20")

		follower := h.Start(host.Program("berth-agent"), "logs", "pod", "--follow", "--tail=1")
		// Each batch is about a third of a file.
		for last := 20; ; last += 150 {
			h.Eventually(func() error { return host.Missing(lineSpan(follower.Output()), fmt.Sprint("20-", last)) })
			if last > 1500 {
				break
			}
			h.Evidence.Ask("app", "print", fmt.Sprint(last+1, "-", last+150))
		}
		_, err = h.Try(host.Program("berth-agent"), "logs", "pod", "--previous")
		host.Equal(h, "a previous run before any restart", err == nil, false)
		h.Evidence.Exit("app", 1)
		host.Equal(h, "the follower's exit code", follower.Wait(), 0)
		h.AwaitPod("pod", restarted(1))
		awaitLogs(h, "1-1520", "pod", "--previous")
		awaitLogs(h, "0-0", "pod")
	})
}

func TestLogsStayUnderTheirCapAtTenMegabytesASecond(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent("--container-log-max-size=2Mi", "--container-log-max-files=3")
		run(h, h.Pod("app"))
		pod := h.AwaitReady("app")
		folder := filepath.Join(podFolder(pod), "containers")
		if h.Runtime == host.Docker {
			folder = "/var/lib/docker/containers/" + containerID(pod.Status.ContainerStatuses[0])
		}
		const batch, batches, logCap = 10000, 60, 6 << 20
		pace, peak := time.NewTicker(100*time.Millisecond), int64(0)
		defer pace.Stop()
		for i := range batches {
			h.Evidence.Ask("app", "print", fmt.Sprint(i*batch+1, "-", (i+1)*batch))
			<-pace.C
			peak = max(peak, new(diskusage.Counter).Measure(folder).Bytes)
		}
		awaitLogs(h, fmt.Sprint(batch*batches-9999, "-", batch*batches), "app", "--tail=10000")
		h.T.Logf("peak disk use while 60 MB were written: %.1f MiB", float64(peak)/(1<<20))
		// On containerd the spool holds up to 1 MiB more, and what arrives while the agent waits for a busy machine.
		host.Equal(h, "peak near the cap", peak < 3*logCap, true)
		h.Eventually(func() error {
			return host.Missing(fmt.Sprint(new(diskusage.Counter).Measure(folder).Bytes < logCap+5<<18), "true")
		})
	})
}

func TestExec(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		terminal := h.Container("terminal", "shell", "--echo")
		terminal.Stdin, terminal.TTY = true, true
		h.Apply(h.Pod("terminal", terminal))
		run(h, h.Pod("app", secured(h, "app", v1.SecurityContext{RunAsUser: new(int64(1000))})))

		input := strings.Repeat("0123456789abcdef", 1<<16)
		command := exec.Command(host.Program("berth-agent"), "exec", "-i", "app", "--", "/workload", "cat", "--echo", "--code=42")
		var stdout, stderr strings.Builder
		command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &stdout, &stderr
		host.Equal(h, "exit", errorText(command.Run()), "exit status 42")
		host.Equal(h, "1 MiB came back", stdout.String() == input, true)
		host.Equal(h, "standard error", stderr.String(), "user 1000, no terminal\n")

		// script gives the command a terminal, and holds it open until the command ends.
		session := h.Start("sh", "-c", `tail -f /dev/null | script -qec "stty cols 97 rows 31; $0 exec -it app -- /workload tty --await-size --code=3" /dev/null`, host.Program("berth-agent"))
		h.Eventually(func() error { return host.Missing(session.Output(), "user 1000, terminal 97x31") })

		output, err := h.Try(host.Program("berth-agent"), "exec", "app", "--", "/no-such-program")
		host.Equal(h, "a missing program fails", err != nil, true)
		h.Contains(output, "/no-such-program")

		abandoned := h.Start(host.Program("berth-agent"), "exec", "app", "--", "/workload", "abandoned", "--gated")
		h.Evidence.Await("app.abandoned start")
		abandoned.Stop(syscall.SIGKILL)
		h.Evidence.Await("app.abandoned gone")

		// A container with stdin and tty keeps both.
		h.Eventually(func() error {
			output, _ := h.Try(host.Program("berth-agent"), "logs", "terminal")
			return host.Missing(output, "user 0, terminal")
		})
		h.Evidence.Expect(0, "terminal.shell done")
		h.Evidence.Undisturbed("app")
	})
}

func TestPodsAndRestart(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent("--backoff-start=1h", "--backoff-max=1h")
		run(h, withInit(h.Pod("app", withPreStop(h.Container("app"), task("preStop"))), h.Container("setup", "init")), h.Pod("crashing"))
		ip := h.AwaitReady("app").Status.PodIP
		h.Evidence.Ask("app", "allocate", "50")
		h.Evidence.Exit("crashing", 1)
		h.Evidence.AwaitNth("crashing start", 2)
		h.Evidence.Exit("crashing", 1)
		h.AwaitWaiting("crashing", "CrashLoopBackOff")

		table := berth(h, "pods")
		for _, row := range []string{
			`default +app-test-host +1/1 +Running +0 +\S+ +` + ip + ` +[1-9]\S*s +[56]\d\.\dMi`, `crashing-test-host +0/1 +CrashLoopBackOff +1 .* Container crashing exited with code 1 \(it restarts in 3[56]\d\d s\)`,
		} {
			if !regexp.MustCompile(row).MatchString(table) {
				h.T.Errorf("no row like %s in:\n%s", row, table)
			}
		}

		berth(h, "restart", "crashing")
		h.AwaitPod("crashing", restarted(2))
		berth(h, "restart", "app")
		inOrder(h, "app.preStop done", "app SIGTERM")
		host.Equal(h, "init containers run again first", h.Evidence.AwaitNth("setup.init done", 2).Before(h.Evidence.AwaitNth("app start", 2)), true)
		host.Equal(h, "IP", h.AwaitPod("app", restarted(1)).Status.PodIP, ip)

		output, _ := h.Try(host.Program("berth-agent"), "restart", "absent")
		h.Contains(output, "there is no pod absent")
	})
}

func TestOnlyRootMayUseTheSocket(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.StartAgent()
		h.Shell(`cp "$1" /run/agent; chmod 755 /var/lib`, host.Program("berth-agent"))
		for _, attempt := range [][2]string{{"true", "run this with sudo"}, {`chmod 777 "$1" "$1/agent.sock"`, "it serves only root"}} {
			h.Shell(attempt[0], host.RootDir)
			output, err := h.Try("setpriv", "--reuid=65534", "/run/agent", "pods")
			host.Equal(h, "failed", err != nil, true)
			h.Contains(output, attempt[1])
		}
	})
}

func TestHelpAndVersionWorkAndNoTypoLeadsToAStop(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		for _, program := range []string{"berth-agent", "berth-controlplane"} {
			host.Equal(h, "help", h.Run(host.Program(program), "help"), h.Run(host.Program(program), "--help"))
			host.Equal(h, "version", h.Run(host.Program(program), "version"), h.Run(host.Program(program), "--version"))
		}
		h.Contains(berth(h, "help", "logs"), "Usage: berth-agent logs NAME")
		answer, _ := h.Try(host.Program("berth-agent"), "test")
		h.Contains(answer, `did you mean "get"?`)
		for program, typos := range map[string][][]string{
			"berth-agent":        {{"hal"}, {"alt"}, {"rest"}, {"start"}, {"reste"}},
			"berth-controlplane": {{"snapshot", "store"}, {"claim", "select"}, {"token", "select"}},
		} {
			for _, typo := range typos {
				answer, _ := h.Try(host.Program(program), typo...)
				h.Contains(answer, "unknown command")
				h.Lacks(answer, "did you mean")
			}
		}
	})
}
