package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/pkg/cio"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/containernetworking/cni/libcni"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"berth/internal/agent/host/nsthread"
	"berth/test/framework/host"
)

// bare makes the calls that any agent must make for a pod, one after the other, and nothing else.
type bare struct {
	*machine
	client  *client.Client
	content client.Image
	cni     *libcni.CNIConfig
	network *libcni.NetworkConfigList
	pace    pacer
	started int
}

func newBare(h *host.Host) *bare {
	b := &bare{machine: newMachine(h, "floor"), cni: libcni.NewCNIConfig([]string{h.CNIPlugins()}, nil), pace: newPacer()}
	var err error
	b.client, err = client.New(host.ContainerdSocket, client.WithDefaultNamespace("floor"))
	h.Must(err)
	b.content, err = b.client.GetImage(h.T.Context(), b.image)
	h.Must(err)
	b.network, err = libcni.NetworkConfFromFile(cniFile)
	h.Must(err)
	_, stop := b.startPods(1)
	stop()
	return b
}

// startPods starts them together, and returns the seconds that took. So does stop.
func (b *bare) startPods(count int) (seconds float64, stop func() float64) {
	stops, first := make([]func() error, count), b.started
	b.started += count
	together := func(work func(i int) error) float64 {
		b.pace.pause()
		var group errgroup.Group
		began := time.Now()
		for i := range count {
			group.Go(func() error { return work(i) })
		}
		b.Must(group.Wait())
		return time.Since(began).Seconds()
	}
	seconds = together(func(i int) (err error) {
		stops[i], err = b.start(b.T.Context(), fmt.Sprint("pod-", first+i))
		return err
	})
	return seconds, func() float64 { return together(func(i int) error { return stops[i]() }) }
}

func measureFloor(h *host.Host, record recorder) {
	b := newBare(h)
	for range singlePods {
		start, stop := b.startPods(1)
		record(createPod, start)
		record(deletePod, stop())
	}
	for range bursts {
		start, stop := b.startPods(30)
		record(thirtyPods, start)
		stop()
	}
}

func (b *bare) start(ctx context.Context, name string) (stop func() error, err error) {
	attachment := &libcni.RuntimeConf{ContainerID: name, NetNS: "/run/" + name, IfName: "eth0"}
	if err := nsthread.Run(func() error {
		return errors.Join(unix.Unshare(unix.CLONE_NEWNET), os.WriteFile(attachment.NetNS, nil, 0o600), unix.Mount("/proc/thread-self/ns/net", attachment.NetNS, "", unix.MS_BIND, ""))
	}); err != nil {
		return nil, err
	}
	if _, err := b.cni.AddNetworkList(ctx, b.network, attachment); err != nil {
		return nil, err
	}
	container, err := b.client.NewContainer(ctx, name, client.WithNewSnapshot(name, b.content), client.WithNewSpec(oci.WithImageConfig(b.content),
		oci.WithLinuxNamespace(specs.LinuxNamespace{Type: specs.NetworkNamespace, Path: attachment.NetNS}), oci.WithCgroup(path.Join(b.Cgroup, name))))
	if err != nil {
		return nil, err
	}
	task, err := container.NewTask(ctx, cio.NullIO)
	if err != nil {
		return nil, err
	}
	return func() error {
		exited, err := task.Wait(ctx)
		err = errors.Join(err, task.Kill(ctx, syscall.SIGTERM))
		if err != nil {
			return err
		}
		<-exited
		_, err = task.Delete(ctx)
		return errors.Join(err, container.Delete(ctx, client.WithSnapshotCleanup), b.cni.DelNetworkList(ctx, b.network, attachment), unix.Unmount(attachment.NetNS, unix.MNT_DETACH))
	}, task.Start(ctx)
}
