package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/internal/agent/timeline"
	"berth/status"
	"berth/test/framework/host"
)

// awaitSummary waits until the sentence on a pod has every part.
func awaitSummary(h *host.Host, name string, parts ...string) (pod status.Description) {
	h.T.Helper()
	h.Eventually(func() error {
		body, err := h.Get(host.StatusURL + "/pods/default/" + name)
		if err != nil {
			return err
		}
		pod = status.Description{}
		h.Must(json.Unmarshal([]byte(body), &pod))
		return host.Missing(pod.Summary, parts...)
	})
	return pod
}

// stepsOf lists a timeline as STEP or STEP#RUN, with the outcome unless it is done.
func stepsOf(pod status.Description) string {
	var words []string
	for _, step := range pod.Timeline {
		word := step.Step
		if step.Restarts > 0 {
			word += fmt.Sprint("#", step.Restarts+1)
		}
		if step.Outcome != timeline.Done {
			word += ":" + string(step.Outcome)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func stepOf(h *host.Host, pod status.Description, name string) status.Step {
	h.T.Helper()
	index := slices.IndexFunc(pod.Timeline, func(step status.Step) bool { return step.Step == name })
	if index < 0 {
		h.T.Fatalf("no step %s in: %s", name, stepsOf(pod))
	}
	return pod.Timeline[index]
}

func hasStepsInOrder(h *host.Host, pod status.Description, want string) {
	h.T.Helper()
	rest := strings.Fields(stepsOf(pod))
	for step := range strings.FieldsSeq(want) {
		index := slices.Index(rest, step)
		if index < 0 {
			h.T.Fatalf("%s is missing or out of order in: %s", step, stepsOf(pod))
		}
		rest = rest[index+1:]
	}
}

func covers(h *host.Host, step status.Step, event string) {
	h.T.Helper()
	if at := h.Evidence.Await(event); at.Before(step.Began) || at.After(step.Ended) {
		h.T.Errorf("%q was at %s, outside its step: %+v", event, at, step)
	}
}

func patientProbe(args ...string) *v1.Probe {
	return &v1.Probe{ProbeHandler: v1.ProbeHandler{Exec: task(args...).Exec}, PeriodSeconds: 1, TimeoutSeconds: 20}
}

func secretEnv(name, secret string) v1.EnvVar {
	return v1.EnvVar{Name: name, ValueFrom: &v1.EnvVarSource{SecretKeyRef: &v1.SecretKeySelector{LocalObjectReference: v1.LocalObjectReference{Name: secret}, Key: "password"}}}
}

func writeSecret(h *host.Host, name, password string) {
	h.Write(host.ManifestDir+"/"+name+".yaml", fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {password: %q}}\n", name, password))
}

func TestATimelineFollowsAPodFromItsManifestToItsRemoval(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		app := withPreStop(h.Container("app", "run", "-stubborn"), task("hook", "-gated"))
		app.ReadinessProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromInt(9090)}}, PeriodSeconds: 1}
		throttle := h.Registry.Throttle()
		h.StartAgent()
		h.Apply(withGrace(h.Pod("app", app), 10))

		pod := awaitSummary(h, "app", "getting image "+app.Image, "MiB")
		h.Contains(stepOf(h, pod, "pull").Detail, "pulled ", " MiB")
		throttle.Lift()
		awaitSummary(h, "app", "The readiness probe of container app fails", "connection refused")
		h.Evidence.Ask("app", "/healthy", "yes")
		host.Equal(h, "waits", awaitSummary(h, "app", "The pod is ready, and waits for nothing.").Waits, false)
		h.Evidence.Exit("app", 3)
		h.Evidence.AwaitNth("app start", 2)
		h.Evidence.Ask("app", "/healthy", "yes")
		h.AwaitPod("app", restarted(1))
		awaitSummary(h, "app", "Container app runs again after it exited with code 3")

		h.Delete("app")
		h.Evidence.Await("app.hook start")
		awaitSummary(h, "app", "Waiting for the preStop hook of container app", "s at the latest")
		h.Evidence.Open("app.hook")
		asked := time.Now()
		pod = awaitSummary(h, "app", "to exit after SIGTERM")
		left, err := strconv.Atoi(regexp.MustCompile(`(\d+) s of grace left`).FindStringSubmatch(pod.Summary)[1])
		h.Must(err)
		if float64(left) < time.Until(pod.KillAt).Seconds() || float64(left-1) > pod.KillAt.Sub(asked).Seconds() {
			h.T.Errorf("asked at %s, with the kill at %s: %s", asked, pod.KillAt, pod.Summary)
		}
		if killed := h.Evidence.AwaitNth("app gone", 2); killed.Before(pod.KillAt) {
			h.T.Errorf("killed at %s, before the announced %s", killed, pod.KillAt)
		}

		h.AwaitGone("app")
		pod = awaitSummary(h, "app-"+host.NodeName, "The pod is gone.")
		hasStepsInOrder(h, pod, "seen admitted pull network volumes start run:failed readiness restart#2 start#2 run#2:failed preStop#2 signal#2 kill#2:failed cleanup finalized")
		h.Lacks(stepsOf(pod), string(timeline.UnderWay))
		covers(h, stepOf(h, pod, "preStop"), "app.hook done")
		covers(h, stepOf(h, pod, "signal"), "app SIGTERM")
		host.Equal(h, "the first exit", stepOf(h, pod, "run").Detail, "exited with code 3")
		text := berth(h, "describe", "app")
		h.Contains(text, "default/app-"+host.NodeName, "app #2", "SIGTERM, as the pod is being removed", "finalized")
		host.Equal(h, "the first line", strings.Split(text, "\n")[0], "The pod is gone.")
	})
}

func TestOneSentenceSaysWhatAPodWaitsForAndWhatWouldHelp(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		holder, second := h.Container("holder"), h.Container("second")
		holder.Ports = []v1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
		second.Ports = holder.Ports
		typo, closed, needy := h.Container("typo"), h.Container("closed"), h.Container("needy")
		typo.Image, closed.Image = h.Registry.Address+"/workload:2", h.Registry.Push("closed:1", registryv1.Config{}, nil)
		h.Registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.Contains(r.URL.Path, "/closed/") {
				return false
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusForbidden)
			_, _ = fmt.Fprint(w, `{"errors": [{"code": "DENIED", "message": "the plan has \u001b[2Jexpired"}]}`)
			return true
		})
		needy.Env = append(needy.Env, secretEnv("PASSWORD", "db"))
		holding := h.Pod("holder", holder)
		holding.Spec.Volumes = append(holding.Spec.Volumes, v1.Volume{Name: "scratch", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}}})
		holding.Spec.Containers[0].VolumeMounts = append(holder.VolumeMounts, v1.VolumeMount{Name: "scratch", MountPath: "/scratch"})
		agent := h.StartAgent()
		run(h, holding)
		h.Apply(h.Pod("second", second), h.Pod("typo", typo), h.Pod("closed", closed), h.Pod("needy", needy), h.Pod("crash", h.Container("crash", "task", "-code=7")))

		for name, parts := range map[string][]string{
			"second": {"Waiting for a port: host port 8080/TCP is held by pod default/holder-" + host.NodeName + "; remove that pod, or choose another hostPort."},
			"typo":   {"Waiting for image " + typo.Image, "next try in", "; check the image's name and tag."},
			"closed": {"the plan has [2Jexpired", "imagePullSecrets"},
			"needy":  {"Container needy waits for its configuration", "Secret default/db is missing; add it"},
			"crash":  {"Container crash exited with code 7 (it restarts in ", "berth-agent logs default/crash-" + host.NodeName + " -c crash"},
		} {
			pod := awaitSummary(h, name, parts...)
			host.Equal(h, name+" is stuck", pod.Stuck, true)
			h.Eventually(func() error { return host.Missing(strings.Split(berth(h, "describe", name), "\n")[0], parts...) })
		}
		h.Lacks(berth(h, "describe", "closed")+berth(h, "pods"), "\x1b")
		writeSecret(h, "db", "hunter2")
		awaitSummary(h, "needy", "is ready")
		h.Delete("crash", "typo", "closed")

		// An edit that cannot start is described first, and then the pod that runs on.
		needy.Image = typo.Image
		h.Apply(h.Pod("needy", needy))
		awaitSummary(h, "needy", "whose pull failed")
		h.Eventually(func() error {
			return host.Missing(berth(h, "describe", "default/needy"), "An earlier pod of this name", "runs on until its edited version can start")
		})

		volumes, err := filepath.Glob(host.RootDir + "/pods/*/volumes/scratch")
		h.Must(err)
		h.Shell(`mkdir "$1" && mount -t tmpfs busy "$1"`, volumes[0]+"/busy")
		h.Delete("holder")
		awaitSummary(h, "holder", "its folder waits to be removed", volumes[0]+"/busy is a mount point", "unmount it.")
		h.Contains(stepOf(h, awaitSummary(h, "second", "is ready"), "admitted").Detail, "after a wait: host port 8080")

		// A new agent knows of the runs from the runtime.
		began := time.Now()
		agent.Crash(func() {})
		pod := awaitSummary(h, "second", "is ready")
		host.Equal(h, "steps", stepsOf(pod), "seen run:underWay adopted")
		if run := stepOf(h, pod, "run"); run.Began.After(began) {
			h.T.Errorf("the run is dated from the agent's start: %+v", run)
		}
		h.AwaitStatus("/page/overview", volumes[0]+"/busy is a mount point")

		output, err := h.Try(host.Program("berth-agent"), "describe", "nobody")
		h.Contains(output, "there is no pod nobody")
		if err == nil {
			h.T.Error("describing no pod succeeded")
		}
		h.Contains(h.Status("/pods/elsewhere/second"), "no such pod")
	})
}

func TestAFailingProbeShowsItsOutputButNoSecret(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		writeSecret(h, "db", "first-password")
		command, web := h.Container("command"), h.Container("web", "run", "-port=80")
		command.Env = append(command.Env, v1.EnvVar{Name: "KEY", Value: "literal-key"}, secretEnv("PASSWORD", "db"))
		command.ReadinessProbe = patientProbe("check", "-code=1", "-say=the database refuses\n$(KEY)")
		web.Env = append(web.Env, secretEnv("PASSWORD", "db"))
		// The answer quotes the path, as if the program had printed its password.
		failing := &v1.HTTPGetAction{Port: intstr.FromInt(80), Path: "/read?arg=/first-password/second-password"}
		web.ReadinessProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{HTTPGet: failing}, PeriodSeconds: 1}
		agent := h.StartAgent("--log-level=debug")
		h.Apply(h.Pod("command", command), h.Pod("web", web))

		awaitSummary(h, "command", "The readiness probe of container command fails: the command exited with code 1, with the output “the database refuses [redacted]”")
		awaitSummary(h, "web", "status 500, with the output “open /[redacted]/second-password: no such file")
		// The container still has the first, which the Secret no longer does.
		writeSecret(h, "db", "second-password")
		awaitSummary(h, "web", "“open /[redacted]/[redacted]: no such file")
		h.Lacks(h.Status("/page/overview")+berth(h, "describe", "web")+berth(h, "describe", "command"), "literal-key", "first-password", "second-password")
		h.Lacks(agent.Output()+h.Shell(`cat "$1"/pods/*/state.json`, host.RootDir), "the database refuses", "no such file")
		for _, pod := range h.Pods() {
			h.Lacks(host.JSON(h, pod.Status), "the database refuses", "no such file")
		}
	})
}
