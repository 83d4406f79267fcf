package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"berth/controlplane"
	"berth/internal/cli"
)

// request is the command line of a command other than the server.
type request struct {
	dataDir, configFile string
	// argument is the only one, if the command takes any.
	argument string
}

// onDataDir makes a command that takes --data-dir, and one argument if that has a name.
func onDataDir(argument string, act func(context.Context, request) error) func(*pflag.FlagSet) cli.Action {
	return func(flags *pflag.FlagSet) cli.Action {
		var r request
		dataDirFlag(flags, &r.dataDir)
		return func(ctx context.Context, args []string) error {
			if argument != "" {
				if len(args) == 0 {
					return cli.Misuse(fmt.Errorf("%s is missing", argument))
				}
				r.argument = args[0]
				args = args[1:]
			}
			if len(args) > 0 {
				return cli.Misuse(fmt.Errorf("unexpected argument %q", args[0]))
			}
			r.configFile = cli.ConfigPath(flags)
			return act(ctx, r)
		}
	}
}

// onServer is onDataDir for a command that talks to the running server.
func onServer(argument string, act func(context.Context, controlplane.Admin, request) error) func(*pflag.FlagSet) cli.Action {
	return onDataDir(argument, func(ctx context.Context, r request) error {
		admin, err := controlplane.NewAdmin(r.dataDir)
		if err != nil {
			return err
		}
		return act(ctx, admin, r)
	})
}

func createToken(flags *pflag.FlagSet) cli.Action {
	lifetime := flags.Duration("ttl", 24*time.Hour, "how long nodes can join with the token")
	return onServer("", func(ctx context.Context, admin controlplane.Admin, _ request) error {
		return printInvitation(ctx, admin, *lifetime)
	})(flags)
}

func printInvitation(ctx context.Context, admin controlplane.Admin, lifetime time.Duration) error {
	if lifetime <= 0 {
		return cli.Misuse(errors.New("--ttl must be positive: every token expires"))
	}
	invitation, err := admin.CreateToken(ctx, lifetime)
	if err != nil {
		return err
	}
	return printLine(fmt.Sprintf("berth-agent join %s --token %s --ca-hash %s", strings.Join(invitation.URLs, " "), invitation.Token, invitation.CAHash))
}

func listTokens(ctx context.Context, admin controlplane.Admin, _ request) error {
	tokens, err := admin.Tokens(ctx)
	if err != nil {
		return err
	}
	rows := []string{"ID\tEXPIRES"}
	for _, token := range tokens {
		rows = append(rows, token.ID+"\t"+token.Expires.Format(time.RFC3339))
	}
	return printTable(rows)
}

func deleteToken(ctx context.Context, admin controlplane.Admin, r request) error {
	// The whole token will do, and its secret goes no further.
	id, _, _ := strings.Cut(r.argument, ".")
	return admin.DeleteToken(ctx, id)
}

func listNameBindings(ctx context.Context, admin controlplane.Admin, _ request) error {
	bindings, err := admin.NameBindings(ctx)
	if err != nil {
		return err
	}
	rows := []string{"NODE\tKEY\tSINCE"}
	for _, binding := range bindings {
		rows = append(rows, fmt.Sprintf("%s\t%.16s\t%s", binding.Node, binding.Key, binding.Since.Format(time.RFC3339)))
	}
	return printTable(rows)
}

func deleteNameBinding(ctx context.Context, admin controlplane.Admin, r request) error {
	return admin.DeleteNameBinding(ctx, r.argument)
}

func printTable(rows []string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, err := fmt.Fprintln(table, strings.Join(rows, "\n"))
	return errors.Join(err, table.Flush())
}

func printLine(line string) error {
	if _, err := fmt.Println(line); err != nil {
		return fmt.Errorf("printing the result: %w", err)
	}
	return nil
}
