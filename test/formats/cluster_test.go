package formats

import (
	"encoding/base64"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/statefile/statefiletest"
	"berth/internal/trust"
	"berth/test/framework/host"
)

// allObjects has each object of each kind that is stored, by RESOURCE/NAMESPACE/NAME.
func allObjects(h *host.Host, plane *host.ControlPlane) map[string]json.RawMessage {
	groups, err := plane.Client.Discovery().ServerPreferredResources()
	h.Must(err)
	objects := map[string]json.RawMessage{}
	for _, group := range groups {
		prefix := "/apis"
		if group.GroupVersion == "v1" {
			prefix = "/api"
		}
		for _, kind := range group.APIResources {
			// The metrics can be listed too, but are not stored. The Events of that group are those of the core group.
			if !slices.Contains(kind.Verbs, "watch") || group.GroupVersion == "events.k8s.io/v1" {
				continue
			}
			list, err := plane.Client.RESTClient().Get().AbsPath(prefix, group.GroupVersion, kind.Name).SetHeader("Accept", "application/json").DoRaw(h.T.Context())
			h.Must(err)
			for _, item := range parse[struct{ Items []json.RawMessage }](h, string(list)).Items {
				meta := parse[metav1.PartialObjectMetadata](h, string(item))
				objects[kind.Name+"/"+meta.Namespace+"/"+meta.Name] = item
			}
		}
	}
	return objects
}

// podRangeOf returns the first address of the range that the captured cluster had, which its first Node was given.
func podRangeOf(h *host.Host, captured map[string]json.RawMessage) string {
	first, _, _ := strings.Cut(parse[v1.Node](h, string(captured["nodes//"+host.NodeName])).Spec.PodCIDR, "/")
	return `"pods": "` + first + "/15"
}

func restoreControlPlane(h *host.Host, stored string, edit func(string) string) {
	restoreFiles(h, stored, edit)
	redate(h, host.ControlPlaneDir+"/keys/ca.crt")
	h.Shell(`gzip -d <"$1" >"$2"; "$3" snapshot restore "$2"`, stored+"/snapshot.gz", h.Dir+"/snapshot", host.Program("berth-controlplane"))
}

func TestTodaysProgramsCarryOnFromEachVersionsSnapshotAndNode(t *testing.T) {
	eachVersion(t, func(t *testing.T, folder string) {
		host.On(t, host.Containerd, func(h *host.Host) {
			stored := filepath.Join(folder, controlPlane)
			r := replayNode(h, filepath.Join(folder, joinedNode))
			restoreControlPlane(h, stored, r.today)
			for _, path := range []string{host.RootDir + "/pki/ca.crt", host.RootDir + "/pki/node.crt"} {
				redate(h, path)
			}

			plane := h.StartControlPlane(apiAlone)
			restored, captured := allObjects(h, plane), parse[map[string]json.RawMessage](h, h.Read(stored+"/objects.json"))
			for key, object := range captured {
				if lost := statefiletest.Lost(object, restored[key]); len(lost) > 0 {
					h.T.Errorf("%s has lost or changed %v", key, lost)
				}
			}
			for key := range restored {
				builtIn := key == "storageclasses//local-path" || key == "services/default/kubernetes" || strings.HasPrefix(key, "priorityclasses//system-") ||
					key == "ingressclasses//berth" || strings.Contains(string(restored[key]), "rbac-defaults") ||
					key == "configmaps/kube-system/extension-apiserver-authentication" || strings.Contains(string(restored[key]), flowcontrolv1.AutoUpdateAnnotationKey)
				if captured[key] == nil && !builtIn {
					h.T.Errorf("%s was not in the snapshot", key)
				}
			}
			h.Contains(plane.Kubectl("get", "--raw", trust.RangesPath), podRangeOf(h, captured))
			h.Contains(string(restored["secrets/default/login"]), base64.StdEncoding.EncodeToString([]byte(password)))
			join := func(node string) (string, error) {
				return h.Try(host.Program("berth-agent"), append(parse[[]string](h, h.Read(stored+"/join.json")), "--root-dir="+h.Dir+"/"+node, "--hostname-override="+node)...)
			}
			if output, err := join("newcomer"); err != nil {
				h.T.Errorf("the token is refused: %s", output)
			}
			service := plane.Kubectl("get", "service", "web", "-o", "jsonpath={.spec.clusterIP}")
			before := plane.Kubectl("get", "replicasets,pods", "-l", "app=web", "-o", "name")
			// Their pods have no image. A snapshot lacks the kinds that came after it.
			plane.Kubectl("delete", "--wait=false", "--ignore-not-found", "-f", everyKind)
			plane.Stop(syscall.SIGTERM)

			h.StartAgent()
			r.expectAdopted("web")
			h.AwaitStatus("/sources", "Secret default/login")
			h.Eventually(func() error { return host.Missing(h.Run("nft", "list", "ruleset"), service) })

			plane.Flags = nil
			plane.Start()
			// The name binding admits the node's key.
			h.AwaitStatus("/readyz", "[+]source-api ok")
			plane.Kubectl("patch", "deployment", "web", "-p", `{"spec":{"progressDeadlineSeconds":900}}`)
			plane.AwaitKubectl("get deployment web -o jsonpath={.status.observedGeneration},{.status.updatedReplicas},{.status.availableReplicas}", "2,1,1")
			host.Equal(h, "the Deployment's objects", plane.Kubectl("get", "replicasets,pods", "-l", "app=web", "-o", "name"), before)
			r.expectContainers()
			h.Evidence.Undisturbed("web")

			asked := time.Now()
			plane.Kubectl("delete", "deployment", "web")
			expectStopByLabels(h, asked, "SIGTERM")
			h.AwaitClean()
		})
	})
}
