package containerd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	continuity "github.com/containerd/continuity/fs"
	"github.com/moby/sys/user"
	"github.com/opencontainers/runtime-spec/specs-go"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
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
		found, err := r.readAccounts(ctx, pod, image)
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
	// The library leaves out the user's other groups if a group is named. Kubernetes does not.
	if account, _, hasGroup := strings.Cut(name, ":"); hasGroup {
		if alone, err := user.GetExecUser(account, nil, bytes.NewReader(image.accounts.passwd), bytes.NewReader(image.accounts.group)); err == nil {
			found.Sgids = alone.Sgids
		}
	}
	for _, gid := range found.Sgids {
		if gid != found.Gid {
			resolved.AdditionalGids = append(resolved.AdditionalGids, uint32(gid))
		}
	}
	return resolved, nil
}

// encodeUser gives the user, the group and the other groups, or "" if they are too many for a label.
func encodeUser(u specs.User) string {
	const maxGroups = 256
	if len(u.AdditionalGids) > maxGroups {
		return ""
	}
	return strings.Trim(fmt.Sprint(append([]uint32{u.UID, u.GID}, u.AdditionalGids...)), "[]")
}

func decodeUser(label string) *v1.LinuxContainerUser {
	var ids []int64
	for word := range strings.FieldsSeq(label) {
		id, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			return nil
		}
		ids = append(ids, id)
	}
	if len(ids) < 2 {
		return nil
	}
	return &v1.LinuxContainerUser{UID: ids[0], GID: ids[1], SupplementalGroups: ids[2:]}
}

// readAccounts mounts the image once, where containerd's helpers would mount every container.
func (r *Runtime) readAccounts(ctx context.Context, pod types.UID, image *imageDetails) (found accounts, err error) {
	err = r.withImageFiles(ctx, pod, image, func(root string) (err error) {
		found.passwd, err = readInImage(root, "/etc/passwd")
		if err == nil {
			found.group, err = readInImage(root, "/etc/group")
		}
		return err
	})
	return found, err
}

// readInImage resolves symlinks within the image, and opens nothing but a regular file.
func readInImage(root, name string) ([]byte, error) {
	path, err := continuity.RootPath(root, name)
	if err != nil {
		return nil, fmt.Errorf("finding the image's %s: %w", name, err)
	}
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("opening the image's %s: %w", name, err)
	}
	data, err := io.ReadAll(io.LimitReader(file, maxAccountFile))
	return data, errors.Join(err, file.Close())
}
