package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/network/podnet"
	"berth/test/framework/memruntime"
)

// idleWorld has every image, and each is of a program that does nothing until a signal ends it.
type idleWorld struct{}

func (idleWorld) Fetch(_ context.Context, reference string) (memruntime.ImageContents, error) {
	return memruntime.ImageContents{Digest: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(reference))), Bytes: 1 << 20}, nil
}

func (idleWorld) Launch(memruntime.Command) (memruntime.Process, error) {
	return make(idleProcess, 1), nil
}

type idleProcess chan syscall.Signal

func (p idleProcess) Signal(signal syscall.Signal) {
	select {
	case p <- signal:
	default:
	}
}

func (p idleProcess) Wait() int32 {
	if <-p == syscall.SIGKILL {
		return 128 + int32(syscall.SIGKILL)
	}
	return 0
}

// addressBook is a pod network that only gives out addresses.
type addressBook struct {
	mu       sync.Mutex
	last     netip.Addr
	attached map[types.UID]podnet.Attachment
}

func (b *addressBook) Attach(_ context.Context, pod *v1.Pod, sandboxID, _ string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = b.last.Next()
	b.attached[pod.UID] = podnet.Attachment{SandboxID: sandboxID, IPs: []string{b.last.String()}}
	return nil
}

func (b *addressBook) Lookup(uid types.UID) *podnet.Attachment {
	b.mu.Lock()
	defer b.mu.Unlock()
	if attachment, attached := b.attached[uid]; attached {
		return &attachment
	}
	return nil
}

func (*addressBook) CheckPorts([]v1.ContainerPort) error { return nil }

func (*addressBook) RestorePorts(*v1.Pod, []string) error { return nil }

func (b *addressBook) Detach(_ context.Context, uid types.UID, _, _ string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.attached, uid)
	return nil
}

func (b *addressBook) Pods() ([]types.UID, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.attached)), nil
}
