package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"berth/controlplane/internal/bootstrap/join"
	"berth/controlplane/internal/bootstrap/rotation"
	"berth/controlplane/internal/bootstrap/users"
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
	if err != nil {
		return Client{}, fmt.Errorf("making a client from %s: %w", kubeconfig, err)
	}
	return Client{core.RESTClient()}, nil
}

// CreateToken makes a join token.
func (c Client) CreateToken(ctx context.Context, lifetime time.Duration) (Invitation, error) {
	return post[Invitation](ctx, c, tokensPath, tokenRequest{lifetime})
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

// NameBindings lists the node names that keys hold.
func (c Client) NameBindings(ctx context.Context) ([]join.NameBinding, error) {
	return call[[]join.NameBinding](ctx, c.rest.Get().AbsPath(bindingsPath))
}

// DeleteNameBinding shuts a node out and frees its name.
func (c Client) DeleteNameBinding(ctx context.Context, node string) error {
	_, err := call[struct{}](ctx, c.rest.Delete().AbsPath(bindingsPath).Name(node))
	return err
}

// CreateUser makes a user and binds it to its role.
func (c Client) CreateUser(ctx context.Context, user users.User) (Login, error) {
	return post[Login](ctx, c, usersPath, user)
}

// Users lists them all.
func (c Client) Users(ctx context.Context) ([]users.User, error) {
	return call[[]users.User](ctx, c.rest.Get().AbsPath(usersPath))
}

// DeleteUser shuts one out.
func (c Client) DeleteUser(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, c.rest.Delete().AbsPath(usersPath).Name(name))
	return err
}

// Rotate replaces a key on all servers.
func (c Client) Rotate(ctx context.Context, request rotation.Request) (rotation.Result, error) {
	return post[rotation.Result](ctx, c, RotationsPath, request)
}

// Snapshot streams a snapshot of etcd. One that is cut short lacks its checksum.
func (c Client) Snapshot(ctx context.Context) (io.ReadCloser, error) {
	snapshot, err := c.rest.Get().AbsPath(SnapshotPath).Stream(ctx)
	return snapshot, explain(err)
}

func post[Answer, Body any](ctx context.Context, c Client, path string, body Body) (answer Answer, err error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return answer, fmt.Errorf("encoding the request: %w", err)
	}
	return call[Answer](ctx, c.rest.Post().AbsPath(path).Body(encoded))
}

func call[T any](ctx context.Context, request *rest.Request) (answer T, err error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return answer, explain(err)
	}
	body, _ := result.Raw()
	if err := json.Unmarshal(body, &answer); err != nil {
		return answer, fmt.Errorf("decoding the server's answer: %w", err)
	}
	return answer, nil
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
