package firewall

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// lockWait bounds the wait for another program's iptables lock.
const lockWait = 10 * time.Second

// IPTable is a table of iptables, which Berth shares with other programs.
type IPTable string

// The tables that Berth has rules in.
const (
	Filter IPTable = "filter"
	NAT    IPTable = "nat"
)

// Listing is a table as iptables lists it.
type Listing struct {
	table IPTable
	// Rules are the text of each chain's rules. A chain that is there has an entry.
	Rules map[string][]string
	// Policies are those of iptables' own chains, such as DROP.
	Policies map[string]string
}

// List reads the table. Without the program, its error is exec.ErrNotFound.
func (t IPTable) List(ctx context.Context) (Listing, error) {
	text, err := run(ctx, "iptables", "", "--table", string(t), "--list-rules")
	if err != nil {
		return Listing{}, fmt.Errorf("listing the table %s: %w", t, err)
	}
	return t.parse(text), nil
}

// ListChains is List for some chains alone, which also works if others hold rules that only nft can show.
// iptables reports a chain that has such a rule as it does a missing one, so this is not for chains that others write to.
func (t IPTable) ListChains(ctx context.Context, chains ...string) (Listing, error) {
	var all strings.Builder
	for _, chain := range chains {
		text, err := run(ctx, "iptables", "", "--table", string(t), "--list-rules", chain)
		if err != nil && !isAbsent(err) {
			return Listing{}, fmt.Errorf("listing the chain %s: %w", chain, err)
		}
		all.WriteString(text)
	}
	return t.parse(all.String()), nil
}

// InsertIfAbsent puts a rule at the top of a chain that is shared with other programs, unless the chain has it.
func (c *Changes) InsertIfAbsent(ctx context.Context, chain string, rule Rule) error {
	present, err := c.listing.has(ctx, chain, rule)
	if err == nil && !present {
		c.Insert(chain, 0, rule)
	}
	return err
}

// DeleteIfPresent undoes InsertIfAbsent.
func (c *Changes) DeleteIfPresent(ctx context.Context, chain string, rule Rule) error {
	present, err := c.listing.has(ctx, chain, rule)
	if present {
		c.Delete(chain, rule)
	}
	return err
}

// has asks iptables itself, which spells rules in its own way, and finds one even in a chain that it cannot list.
// The listing must cover a chain that the rule jumps to.
func (l Listing) has(ctx context.Context, chain string, rule Rule) (bool, error) {
	for _, action := range rule.Actions {
		if _, exists := l.Rules[action.name]; action.kind == actionJump && !exists {
			return false, nil
		}
	}
	arguments, err := rule.arguments()
	if err != nil {
		return false, err
	}
	_, err = run(ctx, "iptables", "", append([]string{"--table", string(l.table), "--check", chain}, arguments...)...)
	if err != nil && !isAbsent(err) {
		return false, fmt.Errorf("looking for a rule in the chain %s: %w", chain, err)
	}
	return err == nil, nil
}

func isAbsent(err error) bool {
	exit, exited := errors.AsType[*exec.ExitError](err)
	return exited && exit.ExitCode() == 1
}

func (t IPTable) parse(text string) Listing {
	listing := Listing{table: t, Rules: map[string][]string{}, Policies: map[string]string{}}
	for line := range strings.Lines(text) {
		verb, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		chain, rule, _ := strings.Cut(rest, " ")
		switch verb {
		case "-P":
			listing.Policies[chain] = rule
		case "-N":
			listing.Rules[chain] = nil
		case "-A":
			listing.Rules[chain] = append(listing.Rules[chain], rule)
		}
	}
	return listing
}

// Commit makes the changes in one transaction.
func (c *Changes) Commit(ctx context.Context) error {
	script, err := c.Script()
	if err != nil || len(script) == 0 {
		return err
	}
	input := fmt.Sprintf("*%s\n%s\nCOMMIT\n", c.listing.table, strings.Join(script, "\n"))
	if _, err := run(ctx, "iptables-restore", input, "--noflush"); err != nil {
		return fmt.Errorf("changing the table %s: %w", c.listing.table, err)
	}
	return nil
}

func run(ctx context.Context, program, input string, args ...string) (string, error) {
	var stderr bytes.Buffer
	limit := lockWait
	if deadline, bounded := ctx.Deadline(); bounded {
		// iptables must give up first, to say that the lock is held.
		limit = max(time.Second, min(limit, time.Until(deadline)/2))
	}
	wait := []string{"--wait", strconv.Itoa(int(limit.Seconds()))}
	command := exec.CommandContext(ctx, program, append(wait, args...)...)
	command.Stdin = strings.NewReader(input)
	command.Stderr = &stderr
	output, err := command.Output()
	if err == nil {
		return string(output), nil
	}
	err = fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(stderr.Bytes()))
	if errors.Is(err, exec.ErrNotFound) || lacksModule.Match(stderr.Bytes()) {
		return "", unusable{err}
	}
	return "", err
}

// lacksModule matches what either back end of iptables says then.
var lacksModule = regexp.MustCompile(`missing kernel module|Couldn't load (match|target)|do you need to insmod`)

type unusable struct{ error }

func (u unusable) Unwrap() error { return u.error }

// IPTablesUnusable reports whether an error means that the machine lacks the program, or a kernel module for it.
func IPTablesUnusable(err error) bool {
	_, is := errors.AsType[unusable](err)
	return is
}
