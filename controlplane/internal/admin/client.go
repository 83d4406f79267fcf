package admin

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"berth/controlplane/internal/join"
)

// Client calls a running server as its administrator.
type Client struct{ rest rest.Interface }

// NewClient reads a kubeconfig.
func NewClient(kubeconfig string) (Client, error) {
	content, err := os.ReadFile(kubeconfig)
	if err != nil {
		return Client{}, fmt.Errorf("%w; give the --data-dir of a running server, as the user that runs it", err)
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(content)
	if err != nil {
		return Client{}, fmt.Errorf("%s: %w; restart the server to have it written again", kubeconfig, err)
	}
	// The server is on this machine.
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	core, err := corev1.NewForConfig(config)
	return Client{core.RESTClient()}, err
}

// CreateToken makes a join token.
func (c Client) CreateToken(ctx context.Context, lifetime time.Duration) (Invitation, error) {
	body, err := json.Marshal(tokenRequest{lifetime})
	if err != nil {
		return Invitation{}, err
	}
	return call[Invitation](ctx, c.rest.Post().AbsPath(tokensPath).Body(body))
}

// Tokens lists the join tokens that are still good.
func (c Client) Tokens(ctx context.Context) ([]join.Token, error) {
	return call[[]join.Token](ctx, c.rest.Get().AbsPath(tokensPath))
}

// DeleteToken ends a join token.
func (c Client) DeleteToken(ctx context.Context, id string) error {
	_, err := call[struct{}](ctx, c.rest.Delete().AbsPath(tokensPath).Name(id))
	return err
}

// Claims lists the node names that keys hold.
func (c Client) Claims(ctx context.Context) ([]join.Claim, error) {
	return call[[]join.Claim](ctx, c.rest.Get().AbsPath(claimsPath))
}

// DeleteClaim shuts a node out and frees its name.
func (c Client) DeleteClaim(ctx context.Context, node string) error {
	_, err := call[struct{}](ctx, c.rest.Delete().AbsPath(claimsPath).Name(node))
	return err
}

// SaveSnapshot writes a snapshot of etcd. The file is replaced only by a whole one.
func (c Client) SaveSnapshot(ctx context.Context, path string) (err error) {
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return fmt.Errorf("cannot write to the folder of %s: %w", path, errors.Unwrap(err))
	}
	defer func() {
		if err = errors.Join(err, draft.Close()); err != nil {
			err = errors.Join(err, os.Remove(draft.Name()))
		}
	}()
	snapshot, err := c.rest.Get().AbsPath(SnapshotPath).Stream(ctx)
	if err != nil {
		return explain(err)
	}
	size, err := io.Copy(draft, snapshot)
	if err := errors.Join(err, snapshot.Close(), draft.Sync()); err != nil {
		return err
	}
	if err := verifyChecksum(draft, size); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

func verifyChecksum(snapshot io.ReaderAt, size int64) error {
	content, hash := max(0, size-sha256.Size), sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(snapshot, 0, content)); err != nil {
		return err
	}
	checksum, err := io.ReadAll(io.NewSectionReader(snapshot, content, sha256.Size))
	if err == nil && !bytes.Equal(checksum, hash.Sum(nil)) {
		return errors.New("the snapshot arrived incomplete; see the server's log, and try again")
	}
	return err
}

func call[T any](ctx context.Context, request *rest.Request) (answer T, err error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return answer, explain(err)
	}
	body, _ := result.Raw()
	return answer, json.Unmarshal(body, &answer)
}

func explain(err error) error {
	if _, unreachable := errors.AsType[*url.Error](err); unreachable {
		return fmt.Errorf("%w; this command needs a running server", err)
	}
	if apierrors.IsUnauthorized(err) {
		return fmt.Errorf("%w; the server at that address has another data folder", err)
	}
	return err
}
