package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"regexp"
	"strings"

	"berth/cmd/agent/internal/settings"
	"berth/internal/credential"
	"berth/internal/node"
)

const joinUsage = `berth-agent join gets this node's certificate from Berth's control plane. berth-controlplane token create prints the command.

Usage:
  berth-agent join https://HOST:PORT --token TOKEN --ca-hash sha256:HASH [flags]
`

func join(ctx context.Context, args []string) error {
	var invitation credential.Invitation
	flags := settings.NewFlagSet(joinUsage)
	flags.StringVar(&invitation.Token, "token", "", "a join token")
	flags.StringVar(&invitation.CAHash, "ca-hash", "", "the hash of the control plane's CA")
	root := flags.String("root-dir", settings.DefaultRoot, "the agent's folder, where the credentials go")
	override := flags.String("hostname-override", "", "the node's name (default: the host name)")
	if err := flags.Parse(args); err != nil {
		return usageError{err}
	}
	invitation.Token, invitation.CAHash = strings.TrimSpace(invitation.Token), strings.ToLower(strings.TrimSpace(invitation.CAHash))
	server, err := url.Parse(flags.Arg(0))
	switch {
	case flags.NArg() != 1 || err != nil || server.Scheme != "https" || server.Hostname() == "":
		return usageError{errors.New("join takes the control plane's address, as https://HOST:PORT")}
	case invitation.Token == "" || !regexp.MustCompile(`^sha256:[0-9a-f]{64}$`).MatchString(invitation.CAHash):
		return usageError{errors.New("join needs --token and --ca-hash, as berth-controlplane token create prints them")}
	}
	invitation.Server = &url.URL{Scheme: "https", Host: net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443"))}
	name, err := node.Name(*override)
	if err != nil {
		return usageError{err}
	}
	if err := credential.Join(ctx, invitation, *root, name); errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run join with sudo", err)
	} else if err != nil {
		return err
	}
	fmt.Printf("Node %s has joined, and its credentials are in %s.\nStart or restart the agent", name, credential.Kubeconfig(*root))
	if *override != "" || *root != settings.DefaultRoot {
		fmt.Print(", with the same --root-dir and --hostname-override")
	}
	fmt.Println(".")
	return nil
}
