package programs

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"

	"berth/internal/agent/host/diskusage"
	"berth/test/framework/host"
)

// The shell runs each line that is written to its gate.
const obedientPod = `
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  terminationGracePeriodSeconds: 0
  restartPolicy: Never
  volumes: [{name: out, hostPath: {path: OUT}}]
  containers:
    - name: shell
      image: IMAGE
      volumeMounts: [{name: out, mountPath: /out}]
      command: [sh, -c, 'while read -r order </out/gate; do eval "$order"; echo >/out/done; done']
`

// printJSON goes on printing numbered lines, each tenth to standard error, up to a number or until /out/stop exists.
const printJSON = `while [ $((i + 0)) -lt %d ] && [ ! -e /out/stop ]; do i=$((i + 1)); ` +
	`if [ $((i %% 10)) = 0 ]; then echo "{\"n\":$i,\"to\":1}" >&2; else echo "{\"n\":$i,\"to\":0}"; fi; done; echo $i >/out/count`

type shell struct {
	h   *host.Host
	out string
}

func startShell(h *host.Host) shell {
	h.Shell(`mkdir "$1"; mkfifo -m 666 "$1/gate" "$1/done"`, h.Dir+"/out")
	s := shell{h, apply(h, pushImage(h, registryv1.Config{}, nil, "yes", "tr"), obedientPod)}
	awaitRestarts(h, 0)
	return s
}

// begin returns a process that ends when the order has been carried out.
func (s shell) begin(order string) *host.Process {
	return s.h.Start("timeout", "60", "sh", "-ec", `printf '%s\n' "$2" >"$1/gate"; cat "$1/done"`, "sh", s.out, order)
}

func (s shell) do(order string) {
	s.h.T.Helper()
	host.Equal(s.h, "the outcome of "+order, s.begin(order).Wait(), 0)
}

// checkJSON fails unless the output has each line up to the last once, whole, and in order within its stream.
func checkJSON(output string, last int) error {
	next, count := [2]int{1, 10}, 0
	for text := range strings.Lines(output) {
		var line struct{ N, To int }
		if err := json.Unmarshal([]byte(text), &line); err != nil || line.N != next[line.To] {
			return fmt.Errorf("expected one of %v, and got %q", next, text)
		}
		count++
		next[line.To] += []int{1, 10}[line.To]
		if next[0]%10 == 0 {
			next[0]++
		}
	}
	if count != last {
		return fmt.Errorf("got %d lines of %d", count, last)
	}
	return nil
}

func TestOutputIsExact(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		s := startShell(h)
		follower := h.Start(host.Program("berth-agent"), "logs", "app", "--follow")
		s.do(fmt.Sprintf(printJSON, 100000))
		h.Eventually(func() error { return checkJSON(berth(h, "logs", "app"), 100000) })
		h.Eventually(func() error { return checkJSON(follower.Output(), 100000) })

		// Each runtime stores these in parts, and the other stream comes between them.
		long := func(letter string) string { return "head -c 50000 /dev/zero | tr '\\0' " + letter }
		s.do(fmt.Sprintf("%s; %s >&2; %[1]s; echo; %[2]s >&2; echo >&2", long("a"), long("b")))
		stamped := regexp.MustCompile(`(?m)^\d{4}-\S+Z (a+|b+)$`)
		h.Eventually(func() error {
			output := berth(h, "logs", "app", "--tail=2", "--timestamps")
			if lines := stamped.FindAllStringSubmatch(output, -1); len(lines) != 2 || len(lines[0][1]) != 100000 || len(lines[1][1]) != 100000 {
				return fmt.Errorf("the long lines are not whole, in %d bytes that begin %.60q", len(output), output)
			}
			return nil
		})

		s.begin("printf 'no newline'; exit")
		host.Equal(h, "the follower's exit code", follower.Wait(), 0)
		host.Equal(h, "the follower's last line", strings.HasSuffix(follower.Output(), "\nno newline"), true)
		host.Equal(h, "the last line", berth(h, "logs", "app", "--tail=1"), "no newline")
	})
}

func TestOutputIsKeptWhileTheAgentAndTheHelperComeAndGo(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		flags := []string{"--container-log-max-size=1Mi", "--container-log-max-files=1000"}
		agent := h.StartAgent(flags...)
		s, printed := startShell(h), 0
		whilePrinting := func(events func()) {
			printing := s.begin(fmt.Sprintf(printJSON, 5000000))
			events()
			h.Write(s.out+"/stop", "")
			host.Equal(h, "the outcome of printing", printing.Wait(), 0)
			_, err := fmt.Sscan(h.Read(s.out+"/count"), &printed)
			h.Must(errors.Join(err, os.Remove(s.out+"/stop")))
		}
		follower := h.Start(host.Program("berth-agent"), "logs", "app", "--follow")
		helper := h.AwaitHelper(0)
		h.Eventually(func() error {
			return host.Missing(h.Read(fmt.Sprintf("/proc/%d/status", helper)), "Uid:\t65529\t65529\t65529", "CapPrm:\t0000000000000000", "NoNewPrivs:\t1")
		})

		// Each helper has rotated the log once when it is killed.
		awaitRotation := func() {
			count := func() string { return h.Shell("ls /var/log/pods/*/shell | wc -l") }
			before := count()
			h.Eventually(func() error { return host.Missing(fmt.Sprint(count() != before), "true") })
		}
		whilePrinting(func() {
			for range 5 {
				awaitRotation()
				h.AwaitHelper(h.KillHelper())
			}
		})
		h.Eventually(func() error { return checkJSON(follower.Output(), printed) })

		whilePrinting(func() {
			helper = h.HelperPID()
			agent.Stop(syscall.SIGTERM)
			h.InstallRelease()
			agent = h.StartAgent(flags...)
			h.AwaitHelper(helper)
			awaitRotation()
		})
		h.Eventually(func() error { return host.Missing(berth(h, "doctor", "--runtime=containerd"), "keeps 1 of") })

		// With both away, far more than a pipe holds still does not block.
		agent.Crash(func() {
			h.KillHelper()
			printed += 20000
			s.do(fmt.Sprintf(printJSON, printed))
			report, _ := h.Try(host.Program("berth-agent"), "doctor")
			h.Contains(report, "it does not run, so pods have no cluster DNS")
		})
		awaitRestarts(h, 0)
		h.Must(checkJSON(berth(h, "logs", "app"), printed))

		// With only the agent away, each line is stored at once, and so gets its own time.
		logPath := h.Shell("ls /var/log/pods/*/shell/0.log")
		var between time.Time
		agent.Crash(func() {
			s.do("echo before")
			h.Eventually(func() error { return host.Missing(h.Run("tail", "-n1", logPath), "stdout F before") })
			between = time.Now()
			s.do("echo after >&2")
			h.Eventually(func() error { return host.Missing(h.Run("tail", "-n1", logPath), "stderr F after") })
		})
		awaitRestarts(h, 0)
		host.Equal(h, "the lines since then", berth(h, "logs", "app", "--since-time="+between.Format(time.RFC3339Nano)), "after")

		helper = h.HelperPID()
		agent.Stop(syscall.SIGTERM)
		berth(h, append([]string{"reset"}, h.AgentFlags()...)...)
		h.Eventually(func() error {
			if _, err := os.Stat(fmt.Sprint("/proc/", helper)); err == nil {
				return errors.New("the helper outlives the reset")
			}
			return nil
		})
		h.Lacks(h.Shell("ls /run/berth 2>&1 || true"), "helper")
	})
}

func TestAFloodIsCappedWhileTheAgentIsStopped(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		agent := h.StartAgent()
		s := startShell(h)
		folder := h.Shell("ls -d /var/log/pods/*")
		const logCap = 50 << 20
		used := func() int64 { return new(diskusage.Counter).Measure(folder).Bytes }
		h.AwaitHelper(0)
		agent.Crash(func() {
			var peak int64
			flood := s.begin("yes | head -c 500000000; echo the end")
			h.Eventually(func() error {
				peak = max(peak, used())
				if !flood.Exited() {
					return errors.New("the flood goes on")
				}
				return nil
			})
			t.Logf("peak disk use: %.1f MiB", float64(peak)/(1<<20))
			// The rest is what arrives while the helper waits for a busy machine.
			host.Equal(h, "a peak near the cap", peak < 2*logCap, true)
		})
		awaitRestarts(h, 0)
		host.Equal(h, "the last lines", berth(h, "logs", "app", "--tail=2"), "y\nthe end")
		host.Equal(h, "the files fill the cap", used() > logCap/2 && used() <= logCap, true)
	})
}

// containerd's shim gives up on a stream when a write fails, and never reads it again.
func TestAFullDiskBlocksNoContainer(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.Shell(`mkdir -m 700 "$1"; mount -t tmpfs -o size=8m tmpfs "$1"`, host.RootDir)
		agent := h.StartAgent()
		s := startShell(h)
		h.AwaitHelper(h.KillHelper())
		s.do("echo before")
		awaitLogs(h, "before")
		agent.Crash(func() {
			h.Shell(`cat /dev/zero 2>&1 >"$1/filler" | grep -q 'No space left'`, host.RootDir)
			s.do("yes | head -c 1000000; yes | head -c 1000000 >&2")
			h.Run("rm", host.RootDir+"/filler")
		})
		h.AwaitHelper(h.KillHelper())
		s.do("echo; echo out again")
		s.begin("echo >&2; echo err again >&2; exit")
		awaitLogs(h, "before\n", "\nout again", "\nerr again")
	})
}
