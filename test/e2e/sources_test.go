package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/test/framework/host"
)

const dir = host.ManifestDir + "/"

// podYAML is a manifest as a person would write it.
func podYAML(h *host.Host, name string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata:
  name: %[1]s
spec:
  volumes:
  - name: evidence
    hostPath: {path: %[3]s}
  containers:
  - name: %[1]s
    image: %[2]s
    env: [{name: WORKLOAD, value: %[1]s}]
    volumeMounts: [{name: evidence, mountPath: /evidence}]
`, name, h.Registry.Workload(), h.Evidence.Dir)
}

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		h.AwaitStatus("/sources", `"state": "absent"`)
		h.AwaitStatus("/readyz", "\nok")
		crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
		powerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(podYAML(h, "wide")))
		h.Must(err)
		h.Write(dir+"two.yml", "---\n# both\n"+podYAML(h, "one")+"---\n"+podYAML(h, "two")+"---\n")
		h.Write(dir+"Notepad.YAML", "\uFEFF"+crlf(podYAML(h, "marked")))
		h.Write(dir+"wide.yaml", powerShell)
		h.Write(dir+"list.Json", `{"apiVersion": "v1", "kind": "List", "items": [`+host.JSON(h, h.Pod("listed"))+`]}`)
		h.Write(dir+"pods.json", `{"apiVersion": "v1", "kind": "PodList", "items": [`+host.JSON(h, h.Pod("typed"))+`]}`)
		ignored := []string{".hidden.yaml", "a.yaml.bak", "a.yaml~", "a.yaml.swp", "a.yaml.dpkg-old"}
		for _, name := range ignored {
			h.Write(dir+name, podYAML(h, "ignored"))
		}
		for _, name := range []string{"one", "two", "marked", "wide", "listed", "typed"} {
			h.AwaitReady(name)
			h.Evidence.Await(name + " start")
		}
		for _, name := range ignored {
			host.Equal(h, name+" has a reason", h.AwaitFile(name, desired.Ignored).Reason != "", true)
		}
		host.Equal(h, "pods", len(h.Pods()), 6)
		spec := h.AwaitReady("one").Spec
		host.Equal(h, "defaults", fmt.Sprint(spec.RestartPolicy, " ", spec.NodeName, " ", spec.Containers[0].ImagePullPolicy), "Always test-host IfNotPresent")
	})
}

func TestSymlinksAndAReplacedDirectory(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.Write("/etc/releases/1/app.yaml", podYAML(h, "v1"))
		h.Write("/etc/releases/2/app.yaml", podYAML(h, "v2"))
		h.Write(dir+"stays.yaml", podYAML(h, "stays"))
		h.Shell(`ln -s 1 /etc/releases/current; ln -s ../../releases/current/app.yaml "$1/app.yaml"`, dir)
		h.StartAgent()
		h.Evidence.Await("v1 start")

		h.Shell("ln -s 2 /etc/releases/next; mv -T /etc/releases/next /etc/releases/current")
		h.Evidence.Await("v2 start")
		h.AwaitGone("v1")
		h.Write("/etc/releases/2/app.yaml", podYAML(h, "edited"))
		h.Evidence.Await("edited start")

		h.Write("/etc/berth/next/stays.yaml", podYAML(h, "stays"))
		h.Write("/etc/berth/next/new.yaml", podYAML(h, "new"))
		h.Must(os.Rename(host.ManifestDir, "/etc/berth/old"))
		h.AwaitStatus("/readyz", "[-]source-file failed", "no such file")
		h.Must(os.Rename("/etc/berth/next", host.ManifestDir))
		h.Evidence.Await("new start")
		h.AwaitGone("edited")

		h.Shell(`cd /etc/berth; rm -r old; cp -r manifests linked; rm -r manifests; ln -s linked manifests`)
		settle(h)
		h.Evidence.Undisturbed("stays", "new")
	})
}

func TestABadFileLeavesTheLastGoodPodsRunning(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		good := podYAML(h, "first") + "---\n" + podYAML(h, "second")
		h.Write(dir+"app.yaml", good)
		agent := h.StartAgent()
		h.Evidence.Await("first start")
		h.Evidence.Await("second start")

		// The first half is a valid manifest in itself, without the second pod.
		file, err := os.Create(dir + "app.yaml")
		h.Must(err)
		_, err = io.WriteString(file, podYAML(h, "first"))
		h.Must(err)
		h.Contains(h.AwaitFile("app.yaml", desired.Failing).Error, "open for writing")
		settle(h)
		_, err = io.WriteString(file, "---\n"+podYAML(h, "second"))
		h.Must(err)
		h.Must(file.Close())
		h.AwaitFile("app.yaml", desired.OK)

		for content, complaint := range map[string]string{
			"":                         "app.yaml: is empty",
			good + "  oops: [unclosed": "(not valid YAML)",
			strings.Replace(good, "image:", "imag:", 1):             `app.yaml: line 11: spec.containers[0].imag: unknown field; did you mean \"image\"?`,
			strings.Replace(good, "name: first", "name: First!", 1): "app.yaml: line 4: metadata.name: Invalid value",
		} {
			h.Write(dir+"app.yaml", content)
			h.AwaitStatus("/sources", complaint)
		}
		host.Equal(h, "last good time is kept", h.AwaitFile("app.yaml", desired.Failing).LastGood.IsZero(), false)
		h.Contains(agent.Output(), "unknown field")

		agent.Crash(func() {})
		settle(h)
		h.Evidence.Undisturbed("first", "second")
		// The pods are not merely left alone: they are still looked after.
		h.Evidence.Exit("second", 1)
		h.AwaitPod("second", restarted(1))

		agent.Crash(func() { h.Shell(`mv "$1" /etc/berth/away; ln -s manifests "$1"`, host.ManifestDir) })
		h.AwaitStatus("/sources", "too many levels of symbolic links")
		h.Evidence.AwaitNth("second start", 2)
		h.AwaitReady("first")
		h.Shell(`rm "$1"; mv /etc/berth/away "$1"`, host.ManifestDir)

		agent.Crash(func() { h.Must(os.RemoveAll(host.RootDir)) })
		h.Contains(h.AwaitPod("first", hasReason("Kept")).Status.Message, "app.yaml cannot be read")
		settle(h)
		h.Write(dir+"app.yaml", podYAML(h, "first"))
		h.AwaitGone("second")
		h.AwaitPod("first", hasReason(""))
		h.Evidence.Undisturbed("first")
	})
}

func TestOnlyAChangeOfTheSpecReplacesAPod(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		original := podYAML(h, "app") + "    lifecycle: {preStop: {exec: {command: [/workload, preStop, --gated]}}}\n"
		h.Write(dir+"app.yaml", original)
		uid := h.AwaitReady("app").UID
		h.Evidence.Await("app start")

		cosmetic := strings.Replace(original, "apiVersion: v1\nkind: Pod\nmetadata:\n", "# A comment.\nkind: Pod\napiVersion: v1\nmetadata:\n  labels: {tier: web}\n", 1)
		// As an editor saves: the file is away for a moment.
		h.Must(os.Rename(dir+"app.yaml", dir+"app.yaml~"))
		h.Write(dir+"app.yaml", cosmetic)
		h.AwaitPod("app", func(pod *v1.Pod) bool { return pod.Labels["tier"] == "web" })
		h.Must(os.Rename(dir+"app.yaml", dir+"renamed.yml"))
		h.AwaitFile("renamed.yml", desired.OK)
		settle(h)
		host.Equal(h, "UID", h.AwaitReady("app").UID, uid)
		h.Evidence.Expect(0, "app.preStop start")

		h.Write(dir+"renamed.yml", cosmetic+"    workingDir: /tmp\n")
		h.Evidence.Await("app.preStop start")
		h.AwaitStatus("/pods", "waiting for the previous pod of this name to stop")
		settle(h)
		h.Evidence.Expect(1, "app start")
		h.Evidence.Open("app.preStop")
		host.Equal(h, "the old is gone first", h.Evidence.AwaitNth("app start", 2).After(h.Evidence.Await("app gone")), true)
		host.Equal(h, "UID changed", h.AwaitReady("app").UID != uid, true)
	})
}

func TestDuplicatesResolveTheSameWayAndAreReported(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		named := func(workload string) string { return host.JSON(h, h.Pod("twin", h.Container(workload))) }
		h.Write(dir+"b.json", named("b"))
		h.Write(dir+"a.json", named("a"))
		_, agent := startWithURL(h, named("url"))
		h.Evidence.Await("a start")
		for _, loser := range []string{"b.json", "body"} {
			h.Contains(strings.Join(h.AwaitFile(loser, desired.OK).Warnings, "\n"), "duplicate: pod default/twin-test-host", dir+"a.json defines it first")
		}
		agent.Crash(func() {})
		settle(h)
		h.Evidence.Undisturbed("a")
		h.Evidence.Expect(0, "b start", "url start")

		h.Delete("a")
		inOrder(h, "a gone", "b start")
		h.Delete("b")
		inOrder(h, "b gone", "url start")
	})
}

func TestAPodThatAGitCheckoutMovesToAnotherFileIsNotReplaced(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		git := func(args ...string) {
			h.Run("git", append([]string{"-C", dir, "-c", "user.name=test", "-c", "user.email=test@example.test"}, args...)...)
		}
		commit := func(branch, first, last string) {
			h.Write(dir+"a.yaml", first)
			h.Write(dir+"z.yaml", last)
			// git writes these between the two.
			h.Shell(`cd "$1"; for i in $(seq 100); do echo "$2" >"m$i.txt"; done`, dir, branch)
			git("checkout", "-b", branch)
			git("add", ".")
			git("commit", "-m", branch)
		}
		h.Run("git", "init", dir)
		commit("before", podYAML(h, "first")+"---\n"+podYAML(h, "moving"), podYAML(h, "last"))
		commit("after", podYAML(h, "first"), podYAML(h, "last")+"---\n"+podYAML(h, "moving"))
		h.StartAgent()
		h.Evidence.Await("moving start")
		for range 3 {
			for _, step := range []struct{ branch, holder string }{{"before", "a.yaml"}, {"after", "z.yaml"}} {
				git("checkout", step.branch)
				h.Eventually(func() error { return host.Missing(fmt.Sprint(h.AwaitFile(step.holder, desired.OK).Pods), "moving") })
			}
		}
		// rsync writes to a hidden name first, and git may work in other folders for any time while it holds its lock.
		for _, meanwhile := range []string{`echo >>.draft`, `touch .git/index.lock`} {
			h.Shell(`cd "$1"; touch .draft; `+meanwhile+`; mv z.yaml .git/away; for i in $(seq 40); do `+meanwhile+`; sleep 0.01; done; mv .git/away z.yaml`, dir)
		}
		h.Must(os.Remove(dir + ".git/index.lock"))
		settle(h)
		h.Evidence.Undisturbed("first", "moving", "last")
	})
}
