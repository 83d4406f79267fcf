package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"berth/internal/agent/certificate"
	"berth/internal/cli"
)

// kubernetesJoin checks the arguments of kubeadm's join command.
func (j *joining) kubernetesJoin(args []string) (joinFunc, error) {
	bootstrap := certificate.Bootstrap{
		Token: strings.TrimSpace(j.invitation.Token),
		Waiting: func(request string) {
			fmt.Println("Waiting for the certificate. If the cluster does not approve nodes by itself, run: kubectl certificate approve " + request)
		},
	}
	for _, hash := range j.kubeadmHashes {
		bootstrap.CAHashes = append(bootstrap.CAHashes, strings.ToLower(strings.TrimSpace(hash)))
	}
	if len(args) == 1 {
		bootstrap.Server = parseServer("https://" + strings.TrimPrefix(args[0], "https://"))
	}
	switch {
	case bootstrap.Server == nil || strings.HasPrefix(args[0], "http://"):
		return nil, cli.Misuse(errors.New("join takes the address of one API server of Kubernetes, as HOST:PORT"))
	case j.invitation.CAHash != "":
		return nil, cli.Misuse(errors.New("--ca-hash is for Berth's control plane, and --discovery-token-ca-cert-hash for Kubernetes; give only one"))
	case bootstrap.Token == "" || slices.ContainsFunc(bootstrap.CAHashes, func(hash string) bool { return !isHash(hash) }):
		return nil, cli.Misuse(errors.New("join needs --token and --discovery-token-ca-cert-hash, as kubeadm token create --print-join-command prints them"))
	}
	return func(ctx context.Context, root, node string) error {
		return certificate.JoinKubernetes(ctx, bootstrap, root, node)
	}, nil
}
