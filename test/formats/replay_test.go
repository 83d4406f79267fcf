package formats

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"berth/internal/statefile/statefiletest"
	"berth/test/framework/host"
)

// replay rebuilds a node with the runtime's own command line, so that none of today's code writes a label.
type replay struct {
	h *host.Host

	machine
	// ids has each captured ID followed by today's, as Docker chooses its own.
	ids []string
}

func (r *replay) today(text string) string { return strings.NewReplacer(r.ids...).Replace(text) }

func replayNode(h *host.Host, folder string) *replay {
	furnish(h)
	r := &replay{h: h, machine: parse[machine](h, h.Read(folder+"/machine.json"))}
	for path, kind := range r.Mounts {
		if kind == "nsfs" {
			h.Write(path, "")
			h.Run("unshare", "--"+filepath.Base(path)+"="+path, "true")
		} else {
			h.Shell(`mkdir -p "$1"; mount -t "$2" none "$1"`, path, kind)
		}
	}
	create, pull := r.createOnContainerd, []string{"ctr", "-n", "berth", "images", "pull", "--plain-http", image}
	if h.Runtime == host.Docker {
		create, pull = r.createOnDocker, []string{"docker", "pull", image}
	}
	h.Run(pull[0], pull[1:]...)
	for _, c := range r.Containers {
		var labels []string
		for key, value := range c.Labels {
			labels = append(labels, "--label="+key+"="+r.today(value))
		}
		create(c, labels)
		if c.Running && c.Workload != "" {
			h.Evidence.Await(c.Workload + " start")
		}
	}
	r.expectContainers()
	restoreFiles(h, folder, r.today)
	return r
}

func (r *replay) createOnContainerd(c container, labels []string) {
	args := []string{"-n", "berth", "containers", "create"}
	if c.Running {
		args = []string{"-n", "berth", "run", "--detach", "--null-io", "--cgroup=" + r.h.Cgroup + "/" + c.ID, "--env=WORKLOAD=" + c.Workload,
			"--mount=type=bind,options=rbind:rw,dst=/evidence,src=" + evidenceDir, "--with-ns=network:/run/berth/sandboxes/" + c.Labels["io.kubernetes.pod.uid"] + "/net"}
	}
	r.h.Run("ctr", append(append(append(args, labels...), image, c.ID, "/workload"), c.Args...)...)
	r.h.Run("ctr", "-n", "berth", "containers", "label", c.ID, "io.containerd.image.config.stop-signal=")
}

func (r *replay) createOnDocker(c container, labels []string) {
	args := append([]string{"run", "--name=" + c.Name, "--volume=" + evidenceDir + ":/evidence"}, labels...)
	switch {
	case c.Workload == "":
		args = append(args, "--detach", "--env=WORKLOAD=sandbox", "--network=none", "--ipc=shareable", image)
	case c.Running:
		args = append(append(args, "--detach", "--env=WORKLOAD="+c.Workload, "--network=container:"+r.today(c.Labels["io.berth.sandbox"]), image), c.Args...)
	default:
		args = append(args, "--network=none", image, "replay", fmt.Sprint("--code=", c.ExitCode))
	}
	if output, err := r.h.Try("docker", args...); err != nil && c.ExitCode == 0 {
		r.h.T.Fatalf("docker run: %v\n%s", err, output)
	}
	r.ids = append(r.ids, c.ID, r.h.Run("docker", "inspect", "--format={{.Id}}", c.Name))
}

// expectContainers requires the captured containers with exactly their labels, and no others. Those that had ended may be collected.
func (r *replay) expectContainers(butOfPods ...string) {
	r.h.T.Helper()
	present := r.h.Containers()
	for _, c := range r.Containers {
		id, want := r.today(c.ID), map[string]string{}
		for key, value := range c.Labels {
			want[key] = r.today(value)
		}
		got, found := present[id]
		excused := slices.Contains(butOfPods, c.Labels["io.kubernetes.pod.name"]) || !found && !c.Running
		delete(present, id)
		if !excused && !maps.Equal(got, want) {
			r.h.T.Errorf("container %s has the labels %v\nwant %v", id, got, want)
		}
	}
	if len(present) > 0 {
		r.h.T.Errorf("containers were added: %v", present)
	}
}

func restoreFiles(h *host.Host, folder string, edit func(string) string) {
	eachFile(h, folder+"/files", func(path string) {
		h.Must(os.MkdirAll(filepath.Dir(path), 0o700))
		content := h.Read(folder + "/files" + path)
		if edited := edit(content); edited != content {
			content = statefiletest.Editable(edited)
		}
		h.Write(path, content)
	})
}

var (
	storedTime     = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+(Z|[-+]\d\d:\d\d)`)
	storedDeadline = regexp.MustCompile(`"deadline":"([^"]+)"`)
)

// moveTermination shifts every time in the record of the one termination, so that its deadline is the given one.
func moveTermination(h *host.Host, deadline time.Time) {
	parseTime := func(text string) time.Time {
		parsed, err := time.Parse(time.RFC3339Nano, text)
		h.Must(err)
		return parsed
	}
	path := h.Shell(`grep -l '"terminating"' "$1"/pods/*/state.json`, host.RootDir)
	// On the machine of the capture, until it reboots, the shift would pass for a jump of the clock.
	record := strings.ReplaceAll(statefiletest.Editable(h.Read(path)), h.Run("cat", "/proc/sys/kernel/random/boot_id"), "another boot")
	shift := deadline.Sub(parseTime(storedDeadline.FindStringSubmatch(record)[1]))
	h.Write(path, storedTime.ReplaceAllStringFunc(record, func(text string) string { return parseTime(text).Add(shift).Format(time.RFC3339Nano) }))
}

// redate signs a captured certificate again with the captured CA, with nothing changed but its validity, which now includes today.
func redate(h *host.Host, path string) {
	ca, err := tls.LoadX509KeyPair(host.ControlPlaneDir+"/keys/ca.crt", host.ControlPlaneDir+"/keys/ca.key")
	h.Must(err)
	block, rest := pem.Decode([]byte(h.Read(path)))
	certificate, err := x509.ParseCertificate(block.Bytes)
	h.Must(err)
	life := certificate.NotAfter.Sub(certificate.NotBefore)
	certificate.NotBefore = time.Now().Add(-time.Minute)
	certificate.NotAfter = certificate.NotBefore.Add(life)
	block.Bytes, err = x509.CreateCertificate(rand.Reader, certificate, ca.Leaf, certificate.PublicKey, ca.PrivateKey)
	h.Must(err)
	h.Write(path, string(pem.EncodeToMemory(block))+string(rest))
}
