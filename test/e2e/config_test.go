package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func configYAML(version string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {COLOUR: %[1]s, SIZE: %[1]s, only-%[1]s: here}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
data: {user: YWRtaW4=}
stringData: {password: hunter2-%[1]s}
`, version)
}

const configuredPod = `apiVersion: v1
kind: Pod
metadata:
  name: app
  labels: {tier: web}
spec:
  securityContext: {runAsUser: 1000, fsGroup: 2000}
  containers:
  - name: app
    image: IMAGE
    args: [run, "--say=$(CONFIG_COLOUR)"]
    resources: {requests: {cpu: 250m}, limits: {memory: 64Mi}}
    envFrom:
    - {prefix: CONFIG_, configMapRef: {name: settings}}
    - secretRef: {name: login}
    - secretRef: {name: absent, optional: true}
    env:
    - {name: WORKLOAD, value: app}
    - {name: user, value: "not $(user)"}
    - {name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}
    - {name: SIZE, valueFrom: {configMapKeyRef: {name: settings, key: SIZE}}}
    - {name: MAYBE, valueFrom: {configMapKeyRef: {name: settings, key: absent, optional: true}}}
    - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: TIER, valueFrom: {fieldRef: {fieldPath: "metadata.labels['tier']"}}}
    - {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    - {name: MILLICPU, valueFrom: {resourceFieldRef: {resource: requests.cpu, divisor: 1m}}}
    - {name: MEBIBYTES, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
    volumeMounts:
    - {name: evidence, mountPath: /evidence}
    - {name: settings, mountPath: /settings}
    - {name: settings, mountPath: /tmp/pinned, subPath: COLOUR}
    - {name: login, mountPath: /login}
    - {name: login, mountPath: /settings/nested/login}
    - {name: login, mountPath: /settings/user, subPath: user}
    - {name: about, mountPath: /about}
    - {name: all, mountPath: /all}
  volumes:
  - {name: evidence, hostPath: {path: EVIDENCE}}
  - {name: settings, configMap: {name: settings}}
  - {name: login, secret: {secretName: login, defaultMode: 0400}}
  - name: about
    downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}
  - name: all
    projected:
      sources:
      - configMap: {name: settings, items: [{key: SIZE, path: deep/size, mode: 0555}]}
      - secret: {name: absent, optional: true}
      - downwardAPI: {items: [{path: memory, resourceFieldRef: {containerName: app, resource: limits.memory}}]}
`

func TestConfigMapsAndSecretsBesideTheManifest(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		manifest := strings.NewReplacer("IMAGE", h.Registry.Workload(), "EVIDENCE", h.Evidence.Dir).Replace(configuredPod)
		h.Write(dir+"app.yaml", manifest)
		h.Contains(h.AwaitWaiting("app", "CreateContainerConfigError"), "ConfigMap default/settings is missing")
		h.Write(dir+"config.yaml", configYAML("red"))
		pod := h.AwaitReady("app")
		host.Equal(h, "QoS class", pod.Status.QOSClass, v1.PodQOSBurstable)
		for name, want := range map[string]string{
			"CONFIG_COLOUR": "red", "user": "not admin", "PASSWORD": "hunter2-red", "SIZE": "red", "MAYBE": "",
			"POD": "app-test-host", "TIER": "web", "IP": pod.Status.PodIP, "MILLICPU": "250", "MEBIBYTES": "64",
		} {
			host.Equal(h, name, h.Evidence.Ask("app", "env", name), want)
		}
		host.Equal(h, "args", h.Evidence.Ask("app", "args", ""), "/workload run --say=red")
		awaitFiles := func(files map[string]string) {
			h.T.Helper()
			for path, want := range files {
				h.Eventually(func() error {
					got, _ := h.Evidence.Try("app", "read", path)
					return host.Missing("<"+got+">", "<"+want+">")
				})
			}
		}
		awaitFiles(map[string]string{
			"/settings/only-red": "here", "/login/password": "hunter2-red", "/about/labels": `tier="web"`, "/all/deep/size": "red", "/all/memory": "67108864",
		})
		host.Equal(h, "a secret's owner and mode", h.Evidence.Ask("app", "stat", "/login/password"), "0:2000 -r--r-----")
		host.Equal(h, "an item's mode", h.Evidence.Ask("app", "stat", "/all/deep/size"), "0:2000 -r-xr-xr-x")
		// Either never swaps. Only a kernel before 6.4 gives the second.
		if mounts := h.Evidence.Ask("app", "read", "/proc/self/mounts"); !regexp.MustCompile(`/login (tmpfs ro,\S*noswap|ramfs ro,)`).MatchString(mounts) {
			h.T.Errorf("the Secret can reach the swap:\n%s", mounts)
		}
		h.Lacks(h.Status("/pods")+h.Status("/sources")+agent.Output()+host.JSON(h, h.Containers()), "hunter2")

		before := h.Evidence.Ask("app", "link", "/settings/..data")
		h.Write(dir+"config.yaml", configYAML("blue"))
		h.Write(dir+"unrelated.yaml", "a broken file holds up no update")
		h.Write(dir+"app.yaml", strings.Replace(manifest, "tier: web", "tier: api", 1))
		awaitFiles(map[string]string{
			"/settings/nested/login/password": "hunter2-blue", "/settings/user": "admin",
			"/settings/only-blue": "here", "/settings/COLOUR": "blue", "/login/password": "hunter2-blue", "/about/labels": `tier="api"`,
			"/settings/only-red": "open /settings/only-red: no such file or directory", "/tmp/pinned": "red",
		})
		h.Lacks(h.Evidence.Ask("app", "link", "/settings/..data"), before)
		host.Equal(h, "files change by one link", h.Evidence.Ask("app", "link", "/settings/COLOUR"), "..data/COLOUR")

		agent.Crash(func() { h.Must(os.Remove(dir + "config.yaml")) })
		h.Contains(h.AwaitPod("app", hasReason("VolumeNotUpdated")).Status.Message, "Secret default/login is missing")
		awaitFiles(map[string]string{"/login/password": "hunter2-blue"})
		h.Evidence.Undisturbed("app")
		h.Must(os.Remove(dir + "app.yaml"))
		h.AwaitClean()
	})
}

func TestAnObjectServesOnlyItsOwnSource(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		needy := func(name string) *v1.Pod {
			container := h.Container(name)
			container.EnvFrom = []v1.EnvFromSource{{SecretRef: &v1.SecretEnvSource{LocalObjectReference: v1.LocalObjectReference{Name: "login"}}}}
			return h.Pod(name, container)
		}
		h.Apply(needy("from-file"))
		startWithURL(h, configYAML("red")+"---\n"+host.JSON(h, needy("from-url")))
		host.Equal(h, "password", h.Evidence.Ask("from-url", "env", "password"), "hunter2-red")
		h.Contains(h.AwaitWaiting("from-file", "CreateContainerConfigError"), "Secret default/login is missing")
	})
}

func TestSubPathCannotLeaveItsVolume(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		data := h.Dir + "/data"
		h.Write(data+"/real/note", "inside")
		h.Write(h.Dir+"/private/note", "outside")
		h.Shell(`cd "$1"; ln -s real inner; ln -s ../private up; ln -s "$2/private" absolute`, data, h.Dir)
		pod := func(name string, mounts ...v1.VolumeMount) *v1.Pod {
			pod := h.Pod(name)
			pod.Spec.Volumes = append(pod.Spec.Volumes, host.HostPath("data", data))
			mount(&pod.Spec.Containers[0], mounts...)
			return pod
		}
		run(h, pod("good", v1.VolumeMount{Name: "data", MountPath: "/inner", SubPath: "inner"}, v1.VolumeMount{Name: "data", MountPath: "/own", SubPathExpr: "pods/$(WORKLOAD)"}))
		host.Equal(h, "through a link that stays inside", h.Evidence.Ask("good", "read", "/inner/note"), "inside")
		h.Evidence.Ask("good", "write", "/own/mine=written")

		for name, subPath := range map[string]string{"up": "up", "absolute": "absolute/note", "below": "up/new"} {
			h.Apply(pod(name, v1.VolumeMount{Name: "data", MountPath: "/data", SubPath: subPath}))
			h.Contains(h.AwaitWaiting(name, "CreateContainerConfigError"), "leads out of its volume")
		}
		h.Delete("good", "up", "absolute", "below")
		h.AwaitClean()
		host.Equal(h, "outside", h.Run("ls", h.Dir+"/private"), "note")
		host.Equal(h, "data after removal", h.Read(data+"/pods/good/mine"), "written")
	})
}

func TestMemoryVolumesAndMountPropagation(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		shared := h.Dir + "/shared"
		h.Shell(`mkdir -p "$1/from-node" "$1/from-pod"`, shared)
		app, mounter := h.Container("app"), h.Container("mounter")
		mount(&app, v1.VolumeMount{Name: "memory", MountPath: "/memory"}, v1.VolumeMount{Name: "shared", MountPath: "/private"},
			v1.VolumeMount{Name: "shared", MountPath: "/follows", MountPropagation: new(v1.MountPropagationHostToContainer)})
		mount(&mounter, v1.VolumeMount{Name: "shared", MountPath: "/shared", MountPropagation: new(v1.MountPropagationBidirectional)})
		mounter.SecurityContext = &v1.SecurityContext{Privileged: new(true)}
		pod := h.Pod("pod", app, mounter)
		pod.Spec.Volumes = append(pod.Spec.Volumes, host.HostPath("shared", shared), emptyDir("memory", v1.StorageMediumMemory, "1Mi"))
		run(h, pod)

		h.Contains(h.Evidence.Ask("app", "read", "/proc/self/mounts"), "tmpfs /memory tmpfs rw,")
		_, err := h.Evidence.Try("app", "fill", "/memory/big=2")
		h.Contains(errorText(err), "no space left")

		h.Run("mount", "-t", "tmpfs", "node-made", shared+"/from-node")
		h.Evidence.Ask("mounter", "mount", "/shared/from-pod")
		mounts := h.Evidence.Ask("app", "read", "/proc/self/mounts")
		h.Contains(mounts, "node-made /follows/from-node")
		h.Lacks(mounts, "/private/from-node")
		h.Contains(h.Read("/proc/self/mounts"), "pod-made "+shared+"/from-pod")
	})
}
