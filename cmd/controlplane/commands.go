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
)

// command is the command line after a command's name.
type command struct {
	flags   *pflag.FlagSet
	dataDir string
}

func newCommand() *command {
	c := &command{}
	c.flags = newFlagSet(&c.dataDir)
	return c
}

// parse reads the flags, and requires one argument for each name.
func (c *command) parse(args []string, names ...string) error {
	if err := c.flags.Parse(args); err != nil {
		return usageError{err}
	}
	switch {
	case c.flags.NArg() < len(names):
		return usageError{fmt.Errorf("%s is missing", names[c.flags.NArg()])}
	case c.flags.NArg() > len(names):
		return usageError{fmt.Errorf("unexpected argument %q", c.flags.Arg(len(names)))}
	}
	return nil
}

func (c *command) connect(args []string, names ...string) (controlplane.Admin, error) {
	if err := c.parse(args, names...); err != nil {
		return controlplane.Admin{}, err
	}
	return controlplane.NewAdmin(c.dataDir)
}

func createToken(ctx context.Context, args []string) error {
	c := newCommand()
	lifetime := c.flags.Duration("ttl", 24*time.Hour, "how long nodes can join with the token")
	admin, err := c.connect(args)
	if err != nil {
		return err
	}
	if *lifetime <= 0 {
		return usageError{errors.New("--ttl must be positive: every token expires")}
	}
	invitation, err := admin.CreateToken(ctx, *lifetime)
	if err != nil {
		return err
	}
	_, err = fmt.Printf("berth-agent join %s --token %s --ca-hash %s\n", invitation.URL, invitation.Token, invitation.CAHash)
	return err
}

func listTokens(ctx context.Context, args []string) error {
	admin, err := newCommand().connect(args)
	if err != nil {
		return err
	}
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

func deleteToken(ctx context.Context, args []string) error {
	c := newCommand()
	admin, err := c.connect(args, "ID")
	if err != nil {
		return err
	}
	// The whole token will do, and its secret goes no further.
	id, _, _ := strings.Cut(c.flags.Arg(0), ".")
	return admin.DeleteToken(ctx, id)
}

func listClaims(ctx context.Context, args []string) error {
	admin, err := newCommand().connect(args)
	if err != nil {
		return err
	}
	claims, err := admin.Claims(ctx)
	if err != nil {
		return err
	}
	rows := []string{"NODE\tKEY\tSINCE"}
	for _, claim := range claims {
		rows = append(rows, fmt.Sprintf("%s\t%.16s\t%s", claim.Node, claim.Key, claim.Since.Format(time.RFC3339)))
	}
	return printTable(rows)
}

func deleteClaim(ctx context.Context, args []string) error {
	c := newCommand()
	admin, err := c.connect(args, "NODE")
	if err != nil {
		return err
	}
	return admin.DeleteClaim(ctx, c.flags.Arg(0))
}

func saveSnapshot(ctx context.Context, args []string) error {
	c := newCommand()
	admin, err := c.connect(args, "FILE")
	if err != nil {
		return err
	}
	if err := admin.SaveSnapshot(ctx, c.flags.Arg(0)); err != nil {
		return err
	}
	_, err = fmt.Printf("Saved %s. A restore also needs %s, which never changes: keep one copy, apart from the snapshots.\n",
		c.flags.Arg(0), controlplane.KeysFolder(c.dataDir))
	return err
}

func restoreSnapshot(args []string) error {
	c := newCommand()
	if err := c.parse(args, "FILE"); err != nil {
		return err
	}
	replaced, err := controlplane.Restore(c.dataDir, c.flags.Arg(0))
	if err != nil {
		return err
	}
	message := "Restored " + c.flags.Arg(0) + ". Start the server."
	if replaced != "" {
		message += " The old store is in " + replaced + " until you delete it."
	}
	_, err = fmt.Println(message)
	return err
}

func printTable(rows []string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, err := fmt.Fprintln(table, strings.Join(rows, "\n"))
	return errors.Join(err, table.Flush())
}
