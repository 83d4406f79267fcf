package limits

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"berth/internal/agent/desired"
	"berth/test/framework/host"
)

// input is a text and a part of the answer to it.
type input struct{ name, text, want string }

// idlePod ends in its spec, and holds 11 values. No node has the capacity for it, so it starts nothing.
func idlePod(name string) string {
	return "---\napiVersion: v1\nkind: Pod\nmetadata: {name: " + name + "}\nspec:\n  overhead: {cpu: 1M}\n  containers: [{name: a, image: a}]\n"
}

// configMaps holds exactly that many values, in objects of 10,000 at most.
func configMaps(prefix string, values int) (text string) {
	const header = 6
	for ; values > 0; values -= 10_000 - header {
		text += fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s%d}\ndata:\n", prefix, values)
		text += numbered("  k%d: v\n", min(values, 10_000-header)-header)
	}
	return text
}

func manifestsPastALimit() []input {
	fill := func(unit string) string { return strings.Repeat(unit, (4*mebibyte-100)/len(unit)) }
	const marks = "more than the limit of 400000 YAML punctuation marks; split it"
	return []input{
		{"size", padded(configMaps("a", 10), 4*mebibyte+1), "larger than the limit of 4 MiB; split it"},
		{"values", configMaps("a", 200_001), "data.k114: more than the limit of 200000 values; split it"},
		{"values in JSON", `{"a":[` + fill("1,"), "line 1: more than the limit of 200000 values; split it"},
		{"items", idlePod("a") + "  hostAliases: " + list("{}", 10_001), "line 8: spec.hostAliases: has more than the limit of 10000 items; shorten the list"},
		{"keys", configMaps("a", 10) + numbered("  more%d: v\n", 9997), "data: has more than the limit of 10000 keys; split it"},
		{"pods", numbered(idlePod("p%d"), 1001), "more than the limit of 1000 pods; split"},
		{"nesting", "a: " + strings.Repeat("[", 65) + strings.Repeat("]", 65), "line 1: a[0][0][0][0][0]: nested deeper than the limit of 64 levels"},
		{"brackets", fill("["), "nested deeper than the limit of 64 levels"},
		{"alias bomb", laughs(), "line 6: a5[1][7][8][6][5]: more than the limit of 200000 values, with aliases expanded; use fewer aliases"},
		{"aliases of a long text", "a: &a " + strings.Repeat("x", mebibyte) + "\nb: " + list("*a", 9000), "line 2: b[6]: more than the limit of 8 MiB of text, with aliases expanded"},
		{"tag bomb", "%TAG !a! " + strings.Repeat("x", mebibyte) + "\n--- " + list("!a!b c", 9000), "has a %TAG directive; remove it"},
		{"bare keys", "a: {" + fill("a,"), marks},
		{"lists in lists", fill(strings.Repeat("- ", 60) + "\r"), marks},
		{"comments", fill("#\n\n"), marks},
		{"documents", fill("---\n"), "more than the limit of 200000 values"},
		{"mistakes", "{apiVersion: v1, kind: Pod, spec: {containers: " + list("{env: "+list("{}", 15)+"}", 10_000) + "}}", "spec.containers[0].name: Required value"},
		{"control characters", "{apiVersion: v1, kind: Pod, spec: {containers: [{command: [&a \"" + strings.Repeat(`\0`, mebibyte) + "\"], args: " + list("*a", 6) + "}]}}", "args[0]: more than the limit of 8 MiB of text"},
		{"exponent", idlePod("a") + "  resources: {limits: {cpu: 1e-999999999}}", "line 8: spec.resources.limits[cpu]: expected a quantity of at most 64 digits"},
	}
}

// replace writes a manifest in one step.
func replace(h *host.Host, name, text string) {
	h.Write(host.ManifestDir+"/.draft", text)
	h.Must(os.Rename(host.ManifestDir+"/.draft", filepath.Join(host.ManifestDir, name)))
}

// startCapped starts an agent with the pod app.
func startCapped(h *host.Host, flags ...string) *host.Agent {
	agent, capped := h.StartAgent(flags...), h.CapMemory(memoryCap)
	capped.Hold(agent.Process)
	h.T.Cleanup(func() { h.T.Logf("the agent's memory grew by %s at most", capped.Peak()) })
	h.AwaitReady("app")
	h.Evidence.Await("app start")
	return agent
}

// expectUnharmed takes another pod through its start, so that the agent has had time to do all it was going to.
func expectUnharmed(h *host.Host, agent *host.Agent) {
	h.Apply(h.Pod("canary"))
	h.Evidence.Await("canary start")
	h.Evidence.Undisturbed("app")
	host.Equal(h, "whether the agent has exited", agent.Exited(), false)
}

// awaitRefusal puts a good file in between, so that the refusal is this text's own.
func awaitRefusal(h *host.Host, serve func(string), good, file string, bad input) {
	h.T.Helper()
	serve(good)
	h.AwaitFile(file, desired.OK)
	serve(bad.text)
	report := h.AwaitFile(file, desired.Failing)
	if err := host.Missing(report.Error, bad.want); err != nil || len(report.Error) > 12_000 || len(report.Pods) != 1 {
		h.T.Errorf("%s: the error has %d bytes, and %d pods stay: %.1000v", bad.name, len(report.Error), len(report.Pods), err)
	}
}

func TestAManifestPastALimitIsRefusedAndItsPodRunsOn(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		good := host.JSON(h, h.Pod("app"))
		replace(h, "app.yaml", good)
		agent := startCapped(h)
		for _, bad := range manifestsPastALimit() {
			awaitRefusal(h, func(text string) { replace(h, "app.yaml", text) }, good, "app.yaml", bad)
		}
		h.Contains(agent.Output(), host.ManifestDir+"/app.yaml: line 6: a5")
		expectUnharmed(h, agent)
	})
}

func TestADirectoryIsReadUpToItsLimitsAndNoFurther(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.Apply(h.Pod("app"))
		agent := startCapped(h)
		remove := func(names ...string) {
			for _, name := range names {
				h.Must(os.Remove(filepath.Join(host.ManifestDir, name)))
			}
		}

		replace(h, "full.yaml", padded(configMaps("full", 200_000), 4*mebibyte))
		host.Equal(h, "objects at the limits of size and values", len(h.AwaitFile("full.yaml", desired.OK).Objects), 21)
		replace(h, "more.yaml", configMaps("more", 200_000))
		h.Contains(h.AwaitFile("more.yaml", desired.Failing).Error, "more.yaml: would take the directory past its limit of 400000 values; remove some")
		remove("full.yaml")
		h.AwaitFile("more.yaml", desired.OK)
		remove("more.yaml")

		replace(h, "pods.yaml", numbered(idlePod("p%d"), 1000))
		host.Equal(h, "pods at the limit", len(h.AwaitFile("pods.yaml", desired.OK).Pods), 1000)
		replace(h, "more.yaml", numbered(idlePod("q%d"), 1000))
		h.Contains(h.AwaitFile("more.yaml", desired.Failing).Error, "past its limit of 2000 pods")
		remove("more.yaml", "pods.yaml")

		h.Shell(`cd "$1"; for name in a b c d; do truncate -s 4M $name.yaml; done`, host.ManifestDir)
		h.AwaitStatus("/sources", host.ManifestDir+": its manifests are larger than the limit of 16 MiB together; move some out")
		remove("a.yaml", "b.yaml", "c.yaml", "d.yaml")
		h.Shell(`cd "$1"; seq 4999 | xargs touch; cp -p app.json .app; mv .app app.json`, host.ManifestDir)
		h.AwaitFile("4999", desired.Ignored)
		replace(h, "last.yaml", configMaps("last", 10))
		h.AwaitStatus("/sources", host.ManifestDir+": has more than the limit of 5000 entries; move some out")
		remove("1", "2")
		expectUnharmed(h, agent)
	})
}

// endless writes until the client hangs up, or has taken far more than it may.
func endless(w io.Writer) error {
	for range 1024 {
		if _, err := w.Write(make([]byte, mebibyte)); err != nil {
			return nil
		}
	}
	return errors.New("the agent has read a body of 1 GiB")
}

func TestAURLBodyPastALimitIsRefusedAndItsPodRunsOn(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		good := host.JSON(h, h.Pod("app"))
		const never = "an endless body"
		var body atomic.Pointer[string]
		var compress atomic.Bool
		body.Store(&good)
		address := h.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			text, out := *body.Load(), io.Writer(w)
			if compress.Load() {
				w.Header().Set("Content-Encoding", "gzip")
				compressor, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
				defer func() { _ = compressor.Close() }()
				out = compressor
			}
			if text != never {
				_, _ = io.WriteString(out, text)
			} else if err := endless(out); err != nil {
				h.T.Error(err)
			}
		}))
		agent := startCapped(h, "--manifest-url=http://"+address, "--http-check-frequency=100ms")
		serve := func(text string) { body.Store(&text) }
		for _, compressed := range []bool{false, true} {
			compress.Store(compressed)
			for _, bad := range []input{
				{"size", padded(good, 4*mebibyte+1), address + ": larger than the limit of 4 MiB"},
				{"endless", never, address + ": larger than the limit of 4 MiB"},
				{"alias bomb", laughs(), address + ": line 6: a5"},
			} {
				awaitRefusal(h, serve, padded(good, 4*mebibyte), "body", bad)
			}
		}
		expectUnharmed(h, agent)
	})
}

func TestValidateHasTheSameLimits(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		capped := h.CapMemory(memoryCap)
		validate := func(code int, path string, parts ...string) {
			h.T.Helper()
			process := capped.Start(host.Program("berth-agent"), "validate", path)
			host.Equal(h, "exit code for "+path, process.Wait(), code)
			h.Contains(process.Output(), parts...)
		}
		h.Write(h.Dir+"/bad/bomb.yaml", laughs())
		h.Write(h.Dir+"/bad/keys.yaml", "a: {"+strings.Repeat("a,", mebibyte))
		validate(1, h.Dir+"/bad", "bomb.yaml:6: error: a5", "with aliases expanded", "keys.yaml:1: error: more than the limit of 400000")
		validate(1, "/dev/zero", "larger than the limit of 4 MiB")

		for i := range 2 {
			h.Write(fmt.Sprint(h.Dir, "/full/", i, ".yaml"), numbered(idlePod(fmt.Sprint("p", i, "-%d")), 1000))
		}
		h.Write(h.Dir+"/full/2.yaml", idlePod("last"))
		validate(1, h.Dir+"/full", "2.yaml: error: would take the directory past its limit of 2000 pods", "1 error,", "with 2000 pods")

		// Containers are the largest values.
		containers := func(name string) string {
			return "  initContainers:\n" + numbered("  - {name: "+name+"%d, image: a}\n", 10_000)
		}
		h.Write(h.Dir+"/dense.yaml", idlePod("a")+containers("a"))
		validate(0, h.Dir+"/dense.yaml", "0 errors", "with 1 pod")
		h.T.Logf("validate used %s at most", capped.Peak())
	})
}

func TestAConfigurationFilePastALimitStopsEitherProgram(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		capped, path := h.CapMemory(memoryCap), h.Dir+"/config.yaml"
		for _, bad := range []input{
			{"size", padded("", 256<<10+1), " is larger than the limit of 256 KiB"},
			{"within the size", padded("no-such: key", 256<<10), ": line 1: no-such: unknown key"},
			{"items", "a: " + list("b", 1001), ": line 1: a: has more than the limit of 1000 items"},
			{"nesting", strings.Repeat("- ", 66), ": line 1: [0][0][0][0][0][0]: nested deeper than the limit of 64 levels"},
			{"alias bomb", laughs(), ": line 5: a4[1]"},
		} {
			h.Write(path, bad.text)
			for _, program := range []string{"berth-agent", "berth-controlplane"} {
				process := capped.Start(host.Program(program), "--config="+path)
				host.Equal(h, bad.name+": exit code of "+program, process.Wait(), 2)
				h.Contains(process.Output(), path+bad.want)
			}
		}
	})
}
