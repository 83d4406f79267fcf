package containerd

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/core/mount"
	continuity "github.com/containerd/continuity/fs"
	"github.com/moby/sys/user"
	"github.com/opencontainers/runtime-spec/specs-go"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/safefs"
)

const maxAccountFile = 4 << 20

// accounts are an image's /etc/passwd and /etc/group. A missing file is empty.
type accounts struct {
	passwd, group []byte
}

// resolveUser turns USER or USER:GROUP, by name or number, into IDs.
func (r *Runtime) resolveUser(ctx context.Context, pod types.UID, image *imageDetails, name string) (specs.User, error) {
	image.mu.Lock()
	defer image.mu.Unlock()
	if image.accounts == nil {
		found, err := r.readAccounts(ctx, r.sandboxDir(pod).scratchMount(), image.layers)
		if err != nil {
			return specs.User{}, fmt.Errorf("reading the image's users: %w", err)
		}
		image.accounts = &found
	}
	found, err := user.GetExecUser(name, nil, bytes.NewReader(image.accounts.passwd), bytes.NewReader(image.accounts.group))
	if err != nil {
		return specs.User{}, fmt.Errorf("the image's user %q: %w", name, err)
	}
	resolved := specs.User{UID: uint32(found.Uid), GID: uint32(found.Gid), AdditionalGids: []uint32{uint32(found.Gid)}}
	for _, gid := range found.Sgids {
		if gid != found.Gid {
			resolved.AdditionalGids = append(resolved.AdditionalGids, uint32(gid))
		}
	}
	return resolved, nil
}

// readAccounts mounts the image once, where containerd's helpers would mount every container.
func (r *Runtime) readAccounts(ctx context.Context, target, layers string) (found accounts, err error) {
	ctx, release, err := r.client.WithLease(ctx, leases.WithRandomID(), leases.WithExpiration(10*time.Minute))
	if err != nil {
		return found, err
	}
	defer func() { err = errors.Join(err, release(ctx)) }()
	snapshots, key := r.client.SnapshotService(snapshotter), "accounts-"+rand.Text()
	mounts, err := snapshots.View(ctx, key, layers)
	if err != nil {
		return found, err
	}
	defer func() { err = errors.Join(err, snapshots.Remove(ctx, key)) }()
	if err := errors.Join(safefs.Unmount(target), os.MkdirAll(target, 0o700)); err != nil {
		return found, err
	}
	if err := mount.All(mounts, target); err != nil {
		return found, err
	}
	defer func() { err = errors.Join(err, safefs.Unmount(target)) }()
	if found.passwd, err = readInImage(target, "/etc/passwd"); err != nil {
		return found, err
	}
	found.group, err = readInImage(target, "/etc/group")
	return found, err
}

// readInImage resolves symlinks within the image, and opens nothing but a regular file.
func readInImage(root, name string) ([]byte, error) {
	path, err := continuity.RootPath(root, name)
	if err != nil {
		return nil, err
	}
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxAccountFile))
	return data, errors.Join(err, file.Close())
}
