package clients

import (
	"os"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

// terminal is a window of tmux.
type terminal struct{ h *host.Host }

func (t terminal) tmux(args ...string) string {
	t.h.T.Helper()
	return t.h.Run("tmux", append([]string{"-u", "-S", "/run/tmux.sock", "-f", "/dev/null"}, args...)...)
}

// press sends keys, and waits until the screen shows every part.
func (t terminal) press(keys []string, parts ...string) {
	t.h.T.Helper()
	t.tmux(append([]string{"send-keys"}, keys...)...)
	t.h.Eventually(func() error { return host.Missing(t.tmux("capture-pane", "-p"), parts...) })
}

func keys(names ...string) []string { return names }

func TestK9sListsDescribesShowsLogsAndOpensAShell(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		plane := start(h)
		pushBusybox(h)
		pods := h.PodsOf(plane.Client)
		pods.Assign(h.Pod("web", v1.Container{Name: "main", Image: "busybox", Command: []string{"sh", "-c", "echo the answer is $((6 * 7)); sleep 3600"}}))
		pods.Await("web", host.IsReady)
		// It would otherwise look for a newer release of itself.
		h.Write(h.Dir+"/k9s/config.yaml", "k9s:\n  skipLatestRevCheck: true\n")
		screen := terminal{h}
		// What k9s says as it fails stays on the screen.
		screen.tmux("set-option", "-g", "remain-on-exit", "on", ";", "new-session", "-d", "-x", "200", "-y", "50", "env", "HOME="+h.Dir, "K9S_CONFIG_DIR="+h.Dir+"/k9s", "K9S_LOGS_DIR="+h.Dir, "KUBECONFIG="+plane.Kubeconfig,
			"PATH="+host.Program("")+":"+os.Getenv("PATH"), host.KubernetesProgram("k9s"), "--splashless")
		defer screen.tmux("kill-server")

		const list = "pods(default)[1]"
		screen.press(nil, list, "web", "Running", "+berth")
		screen.press(keys("d"), "Describe(default/web)", "Service Account:", "Container ID:")
		screen.press(keys("Escape"), list)
		screen.press(keys("l"), "the answer is 42")
		screen.press(keys("Escape"), list)
		screen.press(keys("s"), "<<K9s-Shell>>", "~ #")
		screen.press(keys("echo $((7 * 8)) in $HOSTNAME", "Enter"), "56 in web")
		screen.press(keys("exit", "Enter"), list)
		for view, part := range map[string]string{"nodes": host.NodeName, "services": "kubernetes", "events": "pod/web", "clusterroles": "cluster-admin", "serviceaccounts": "serviceaccounts(default)[1]"} {
			screen.press(keys(":"), ">")
			screen.press(keys(view, "Enter"), view+"(", part)
		}
	})
}
