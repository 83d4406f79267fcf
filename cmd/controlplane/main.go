// Command controlplane is berth-controlplane: it serves the Kubernetes API for Berth's agents.
package main

import (
	"context"
	"runtime"

	"github.com/spf13/pflag"

	"berth/controlplane"
	"berth/internal/api/cluster"
	"berth/internal/cli"
	"berth/internal/gcpace"
	"berth/internal/heaptrim"
)

func main() {
	cli.Program{
		Name:       "berth-controlplane",
		ConfigFile: "/etc/berth/controlplane.yaml",
		Summary:    "serves the Kubernetes API for kubectl and Berth's agents.",
		Commands: []cli.Command{
			{Args: "[flags]", Summary: "run the server; kubectl uses admin.kubeconfig in the data folder", Define: serve},
			{Name: "token create", Summary: "print a command that joins a node", Define: createToken},
			{Name: "token list", Summary: "list the tokens that are still good", Define: onServer("", listTokens)},
			{Name: "token delete", Args: "ID", Summary: "end a token; nodes that joined with it stay", Define: onServer("ID", deleteToken), Destructive: true},
			{Name: "claim list", Summary: "list the names that joined nodes hold", Define: onServer("", listNameBindings)},
			{Name: "claim delete", Args: "NODE", Summary: "shut a node out, and free its name", Define: onServer("NODE", deleteNameBinding), Destructive: true},
			{Name: "user create", Args: "NAME", Summary: "give someone a role, and print their kubeconfig", Define: createUser},
			{Name: "user list", Summary: "list the users", Define: onServer("", listUsers)},
			{Name: "user delete", Args: "NAME", Summary: "shut a user out, and end their watches and shells", Define: onServer("NAME", deleteUser), Destructive: true},
			{Name: "key rotate", Args: "KEY", Summary: "replace a key on all servers: secrets, tokens or admin", Define: rotateKey, Destructive: true},
			{Name: "snapshot save", Args: "FILE", Summary: "back up the running server: its store, keys and settings", Define: onSource("FILE", saveSnapshot), TakesFiles: true},
			{Name: "snapshot rotate", Args: "FOLDER", Summary: "add a backup to a folder, and delete the oldest", Define: rotateSnapshots, TakesFiles: true, Destructive: true},
			{Name: "snapshot restore", Args: "FILE", Summary: "go back to a backup, here or on a new machine", Define: restoreSnapshot, TakesFiles: true, Destructive: true},
		},
	}.Main()
}

func serve(flags *pflag.FlagSet) cli.Action {
	check := serverFlags(flags)
	return func(ctx context.Context, args []string) error {
		config, err := check(args)
		if err != nil {
			return cli.Misuse(err)
		}
		config.Catalog = cluster.NewCatalog()
		if !config.Profiling {
			runtime.MemProfileRate = 0
		}
		go gcpace.Run(ctx)
		go heaptrim.Run(ctx)
		return controlplane.Run(ctx, config)
	}
}
