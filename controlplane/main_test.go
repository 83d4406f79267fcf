package controlplane_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"berth/controlplane/controlplanetest"
	"berth/internal/controller/reconcile"
)

// timeout bounds a wait that a passing test never spends. It is too short to hide a controller's wait for an unknown outcome.
const timeout = reconcile.UnknownOutcomeWindow - 5*time.Second

// cluster is a control plane in this process, with an administrator's clients.
type cluster struct {
	*controlplanetest.Server
	t       *testing.T
	ctx     context.Context
	client  *kubernetes.Clientset
	dynamic *dynamic.DynamicClient
}

func start(t *testing.T, options controlplanetest.Options) *cluster {
	t.Parallel()
	server := controlplanetest.Start(t, options)
	return &cluster{
		Server:  server,
		t:       t,
		ctx:     t.Context(),
		client:  kubernetes.NewForConfigOrDie(server.Config),
		dynamic: dynamic.NewForConfigOrDie(server.Config),
	}
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// eventually asks until check returns nil.
func (c *cluster) eventually(what string, check func() error) {
	c.t.Helper()
	var last error
	err := wait.PollUntilContextTimeout(c.ctx, 10*time.Millisecond, timeout, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	if err != nil {
		c.t.Fatalf("waiting until %s: %v", what, last)
	}
}

// equal compares the printed forms.
func equal[T any](got T, want string) error {
	if text := fmt.Sprint(got); text != want {
		return fmt.Errorf("got %s, want %s", text, want)
	}
	return nil
}

// errorOf drops the result of a call.
func errorOf[T any](_ T, err error) error { return err }

// notFound takes the results of a get.
func notFound[T any](_ T, err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return cmp.Or(err, errors.New("it is still there"))
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

type creator[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
}

func create[T any](c *cluster, in creator[T], object T) T {
	c.t.Helper()
	created, err := in.Create(c.ctx, object, metav1.CreateOptions{})
	c.must(err)
	return created
}
