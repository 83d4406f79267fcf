// Command elector is a program as people write them for Kubernetes. It takes part in a leader election with client-go's
// in-cluster configuration, and says what else it may do.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	namespace, err := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	if err != nil {
		log.Fatal(err)
	}
	leases := coordinationv1.NewForConfigOrDie(config)
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: string(namespace), Name: "leader"},
			Client:     leases,
			LockConfig: resourcelock.ResourceLockConfig{Identity: os.Getenv("HOSTNAME")},
		},
		// The Lease outlasts the test, so only a leader that gives it up has a successor.
		LeaseDuration:   time.Hour,
		RenewDeadline:   time.Minute,
		RetryPeriod:     200 * time.Millisecond,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) {
				_, err := leases.Leases(string(namespace)).List(ctx, metav1.ListOptions{})
				fmt.Println("leading; a list gives:", err)
			},
			OnNewLeader:      func(leader string) { fmt.Println("the leader is", leader) },
			OnStoppedLeading: func() {},
		},
	})
}
