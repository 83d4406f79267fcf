package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"berth/controlplane"
	"berth/internal/cli"
)

func createUser(flags *pflag.FlagSet) cli.Action {
	role := flags.String("role", "", "view, edit, admin, cluster-admin, or a role of your own")
	namespace := flags.StringP("namespace", "n", "", "the one namespace in which the role holds (default: the whole cluster)")
	lifetime := flags.Duration("ttl", 365*24*time.Hour, "how long the kubeconfig works, as in 720h for 30 days")
	create := onServer("NAME", func(ctx context.Context, admin controlplane.Admin, r request) error {
		login, err := admin.CreateUser(ctx, controlplane.User{Name: r.argument, Role: *role, Namespace: *namespace, Expires: time.Now().Add(*lifetime)})
		if err != nil {
			return err
		}
		for _, warning := range login.Warnings {
			fmt.Fprintln(os.Stderr, "Warning:", warning)
		}
		if err := printLine(strings.TrimSpace(login.Kubeconfig)); err != nil {
			return fmt.Errorf("%w; the user exists, so delete it and create it again", err)
		}
		return nil
	})(flags)
	return func(ctx context.Context, args []string) error {
		switch {
		case *role == "":
			return cli.Misuse(errors.New("--role is missing; it can be view, edit, admin, cluster-admin, or a role of your own"))
		case *lifetime <= 0:
			return cli.Misuse(errors.New("--ttl must be positive: every user expires"))
		case flags.Changed("namespace") && *namespace == "":
			// A script's unset variable must not give a role in the whole cluster.
			return cli.Misuse(errors.New("--namespace is empty; name one, or leave it out for the whole cluster"))
		}
		return create(ctx, args)
	}
}

func listUsers(ctx context.Context, admin controlplane.Admin, _ request) error {
	users, err := admin.Users(ctx)
	if err != nil {
		return err
	}
	rows := []string{"NAME\tROLE\tNAMESPACE\tEXPIRES"}
	for _, user := range users {
		expires := user.Expires.Format(time.RFC3339)
		if time.Now().After(user.Expires) {
			expires += " (expired)"
		}
		rows = append(rows, strings.Join([]string{user.Name, user.Role, cmp.Or(user.Namespace, "<all>"), expires}, "\t"))
	}
	return printTable(rows)
}

func deleteUser(ctx context.Context, admin controlplane.Admin, r request) error {
	return admin.DeleteUser(ctx, r.argument)
}
