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

	"github.com/spf13/pflag"

	"berth/internal/agent/app"
	"berth/internal/agent/certificate"
	"berth/internal/agent/settings"
	"berth/internal/agent/systemd"
	"berth/internal/cli"
)

const joinHelp = "berth-controlplane token create prints the whole command:\n  berth-agent join https://HOST:PORT --token TOKEN --ca-hash sha256:HASH"

// joining is the command line of join.
type joining struct {
	invitation     certificate.Invitation
	root, override string
}

func join(flags *pflag.FlagSet) cli.Action {
	j := &joining{}
	flags.StringVar(&j.invitation.Token, "token", "", "a join token")
	flags.StringVar(&j.invitation.CAHash, "ca-hash", "", "the hash of the control plane's CA")
	settings.RootFlag(flags, &j.root, "the agent's folder, where the credentials go")
	flags.StringVar(&j.override, "hostname-override", "", "the node's name (default: the one that it has had, or else the host name)")
	return func(ctx context.Context, args []string) error {
		if err := j.run(ctx, args); err != nil {
			return err
		}
		// What came from the default configuration file, the agent will find there too.
		return j.activate(ctx, flags.Changed("root-dir") || flags.Changed("hostname-override") || flags.Changed("config"))
	}
}

// activate has the agent use the credentials.
func (j *joining) activate(ctx context.Context, ownSettings bool) error {
	switch {
	case app.NotifyJoined(j.root):
		fmt.Println("The running agent takes them up now.")
	case !ownSettings && systemd.Agent.Enabled(ctx):
		fmt.Println("Starting the service.")
		return systemd.Agent.Start(ctx)
	default:
		fmt.Println("Start the agent.")
	}
	if ownSettings {
		fmt.Println("It must have the same --root-dir, and no other --hostname-override.")
	}
	return nil
}

func (j *joining) run(ctx context.Context, args []string) error {
	invitation := j.invitation
	invitation.Token, invitation.CAHash = strings.TrimSpace(invitation.Token), strings.ToLower(strings.TrimSpace(invitation.CAHash))
	for _, arg := range args {
		if server, err := url.Parse(arg); err == nil && server.Scheme == "https" && server.Hostname() != "" {
			invitation.Servers = append(invitation.Servers, &url.URL{Scheme: "https", Host: net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443"))})
		}
	}
	switch {
	case len(args) == 0 || len(invitation.Servers) != len(args):
		return cli.Misuse(errors.New("join takes the control plane's address, as https://HOST:PORT, or several with spaces between them"))
	case invitation.Token == "" || !regexp.MustCompile(`^sha256:[0-9a-f]{64}$`).MatchString(invitation.CAHash):
		return cli.Misuse(errors.New("join needs --token and --ca-hash, as berth-controlplane token create prints them"))
	}
	name, _, err := settings.NodeName(j.override, j.root, "")
	if err != nil {
		return cli.Misuse(err)
	}
	if err := certificate.Join(ctx, invitation, j.root, name); errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run join with sudo", err)
	} else if err != nil {
		return err
	}
	fmt.Printf("Node %s has joined, and its credentials are in %s.\n", name, certificate.Kubeconfig(j.root))
	return nil
}
