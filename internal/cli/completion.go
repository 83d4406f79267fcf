package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// completionTimeout is how long a shell may hang on a Tab.
const completionTimeout = 2 * time.Second

// Completer offers values for an argument. setting gives a flag's value, from the line so far or from the configuration.
type Completer func(ctx context.Context, setting func(flag string) string) []string

func (p Program) completionCommand(out io.Writer) Command {
	printScript := func(_ context.Context, args []string) error {
		switch root := (&cobra.Command{Use: p.Name}); strings.Join(args, " ") {
		case "bash":
			return root.GenBashCompletionV2(out, true)
		case "zsh":
			return root.GenZshCompletion(out)
		case "fish":
			return root.GenFishCompletion(out, true)
		}
		return Misuse(errors.New("name one shell: bash, zsh or fish"))
	}
	return Command{
		Name:          "completion",
		Args:          "bash|zsh|fish",
		Summary:       "print the script with which a shell completes these commands",
		withoutConfig: true,
		Define:        func(*pflag.FlagSet) Action { return printScript },
		Complete:      func(context.Context, func(string) string) []string { return []string{"bash", "fish", "zsh"} },
	}
}

// isCompletionRequest holds for the calls that those scripts make.
func isCompletionRequest(args []string) bool {
	return len(args) > 0 && (args[0] == cobra.ShellCompRequestCmd || args[0] == cobra.ShellCompNoDescRequestCmd)
}

func (p Program) answerCompletion(ctx context.Context, args []string, out io.Writer) error {
	root := &cobra.Command{Use: p.Name}
	root.CompletionOptions.DisableDefaultCmd = true
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	// The programs have a help command of their own.
	root.SetHelpCommand(&cobra.Command{Hidden: true})
	for _, command := range p.Commands {
		node := root
		for word := range strings.FieldsSeq(command.Name) {
			node = child(node, word)
		}
		if err := p.describe(node, command); err != nil {
			return err
		}
	}
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(io.Discard)
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	if err := root.ExecuteContext(ctx); err != nil {
		return fmt.Errorf("completing the command line: %w", err)
	}
	return nil
}

func child(parent *cobra.Command, word string) *cobra.Command {
	if index := slices.IndexFunc(parent.Commands(), func(c *cobra.Command) bool { return c.Use == word }); index >= 0 {
		return parent.Commands()[index]
	}
	node := &cobra.Command{Use: word}
	parent.AddCommand(node)
	return node
}

// describe tells cobra what a command takes.
func (p Program) describe(node *cobra.Command, command Command) (err error) {
	flags, _ := p.define(command)
	// Only a command that can run is offered.
	node.Short = command.Summary
	node.Run = func(*cobra.Command, []string) {}
	node.Flags().AddFlagSet(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		_, flag.Usage = pflag.UnquoteUsage(flag)
		if choices := flag.Annotations[choicesMark]; len(choices) > 0 {
			err = errors.Join(err, node.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
		} else if _, isFile := flag.Annotations[fileMark]; isFile {
			err = errors.Join(err, node.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)))
		}
	})
	node.ValidArgsFunction = func(node *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if command.TakesFiles {
			return nil, cobra.ShellCompDirectiveDefault
		}
		var offers []string
		if command.Complete != nil && len(args) == 0 {
			offers = command.Complete(node.Context(), p.lookup(flags))
		}
		return slices.DeleteFunc(offers, func(offer string) bool { return !strings.HasPrefix(offer, typed) }), cobra.ShellCompDirectiveNoFileComp
	}
	return err
}

// lookup gives the values of a command's flags and of every other key. A Tab is no time to complain about the file.
func (p Program) lookup(flags *pflag.FlagSet) func(string) string {
	flags.AddFlagSet(p.keys())
	if file, err := p.readConfig(flags); err == nil {
		_ = file.fill(flags)
	}
	return func(name string) string {
		value, _ := flags.GetString(name)
		return value
	}
}
