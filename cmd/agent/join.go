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

const joinHelp = "berth-controlplane token create prints the whole command:\n  berth-agent join https://HOST:PORT --token TOKEN --ca-hash sha256:HASH\n" +
	"For Kubernetes, take the arguments that kubeadm token create --print-join-command prints:\n  berth-agent join HOST:PORT --token TOKEN --discovery-token-ca-cert-hash sha256:HASH"

// joining is the command line of join.
type joining struct {
	invitation     certificate.Invitation
	kubeadmHashes  []string
	root, override string
}

func join(flags *pflag.FlagSet) cli.Action {
	j := &joining{}
	flags.StringVar(&j.invitation.Token, "token", "", "a join token")
	flags.StringVar(&j.invitation.CAHash, "ca-hash", "", "the hash of the control plane's CA")
	flags.StringSliceVar(&j.kubeadmHashes, "discovery-token-ca-cert-hash", nil, "the hash of a Kubernetes cluster's CA, in place of --ca-hash")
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

// joinFunc gets a node's credentials, and stores them in its root folder.
type joinFunc func(ctx context.Context, root, node string) error

// parseServer returns nil for what is not an https URL.
func parseServer(text string) *url.URL {
	server, err := url.Parse(text)
	if err != nil || server.Scheme != "https" || server.Hostname() == "" {
		return nil
	}
	return &url.URL{Scheme: "https", Host: net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443"))}
}

func isHash(text string) bool { return regexp.MustCompile(`^sha256:[0-9a-f]{64}$`).MatchString(text) }

// berthJoin checks the arguments for Berth's control plane.
func (j *joining) berthJoin(args []string) (joinFunc, error) {
	invitation := j.invitation
	invitation.Token, invitation.CAHash = strings.TrimSpace(invitation.Token), strings.ToLower(strings.TrimSpace(invitation.CAHash))
	for _, arg := range args {
		if server := parseServer(arg); server != nil {
			invitation.Servers = append(invitation.Servers, server)
		}
	}
	switch {
	case len(args) == 0 || len(invitation.Servers) != len(args):
		return nil, cli.Misuse(errors.New("join takes the control plane's address, as https://HOST:PORT, or several with spaces between them"))
	case invitation.Token == "" || !isHash(invitation.CAHash):
		return nil, cli.Misuse(errors.New("join needs --token and --ca-hash, as berth-controlplane token create prints them"))
	}
	return func(ctx context.Context, root, node string) error {
		return certificate.Join(ctx, invitation, root, node)
	}, nil
}

func (j *joining) run(ctx context.Context, args []string) error {
	check := j.berthJoin
	if len(j.kubeadmHashes) > 0 {
		check = j.kubernetesJoin
	}
	joinAs, err := check(args)
	if err != nil {
		return err
	}
	name, _, err := settings.NodeName(j.override, j.root, "")
	if err != nil {
		return cli.Misuse(err)
	}
	if err := joinAs(ctx, j.root, name); errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run join with sudo", err)
	} else if err != nil {
		return err
	}
	fmt.Printf("Node %s has joined, and its credentials are in %s.\n", name, certificate.Kubeconfig(j.root))
	return nil
}
