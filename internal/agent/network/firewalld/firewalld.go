package firewalld

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"berth/internal/agent/network/firewall"
	"berth/internal/statefile"
)

// Table is firewalld's own. With its back end for iptables there is none, and Berth's rules in iptables do the work.
func Table() firewall.Table { return firewall.Table{Family: firewall.AnyFamily, Name: "firewalld"} }

// Running reports whether firewalld's rules are in force.
func Running() bool {
	exists, _ := Table().Exists()
	return exists
}

// Loaded reports whether a running firewalld has Berth's policies.
func Loaded() bool {
	chains, _ := Table().Names()
	return !slices.ContainsFunc(policyNames(), func(name PolicyName) bool {
		return !slices.ContainsFunc(chains, func(chain string) bool { return strings.Contains(chain, string(name)) })
	})
}

// reloadPause keeps a reload that has not helped from bringing on the next by its own changes.
const reloadPause = 10 * time.Minute

// Client is not safe for concurrent use.
type Client struct {
	// nextReload is the earliest time to try another.
	nextReload time.Time
}

// Sync does nothing unless firewalld runs, and calls no program while that has the config.
func (c *Client) Sync(ctx context.Context, config Config) error {
	if len(config.Policies) == 0 || !Running() {
		return nil
	}
	loaded := Loaded()
	// All objects are made at once, as each new one takes a reload.
	for _, f := range emptyFiles() {
		if _, err := os.Stat(f.path); err != nil {
			if err := f.write(); err != nil {
				return err
			}
		}
	}
	for _, f := range config.files() {
		if stored, _ := os.ReadFile(f.path); string(stored) == f.content {
			continue
		}
		// The file comes last, so that it stands for both.
		if loaded {
			if err := f.applyNow(ctx); err != nil {
				return err
			}
		}
		if err := f.write(); err != nil {
			return err
		}
	}
	if loaded {
		return nil
	}
	if time.Now().Before(c.nextReload) {
		return ErrNeedsReload
	}
	err := reload(ctx)
	if err == nil || errors.Is(err, ErrNeedsReload) {
		c.nextReload = time.Now().Add(reloadPause)
	}
	return err
}

// Remove takes back all of Sync. A running firewalld keeps the empty policies until its next reload.
func Remove(ctx context.Context) error {
	loaded := Running() && Loaded()
	var errs []error
	for _, f := range slices.Backward(emptyFiles()) {
		if _, err := os.Stat(f.path); err == nil && loaded {
			errs = append(errs, f.applyNow(ctx))
		}
		errs = append(errs, statefile.Remove(f.path))
	}
	return errors.Join(errs...)
}

func (f file) write() error { return statefile.Write(f.path, []byte(f.content)) }

func (f file) applyNow(ctx context.Context) error {
	listed, err := command(ctx, f.selector, f.list)
	if err != nil {
		return err
	}
	present := slices.DeleteFunc(strings.Split(listed, "\n"), func(entry string) bool { return entry == "" })
	// firewall-cmd takes only one kind of change at a time.
	return errors.Join(f.change(ctx, f.add, f.entries, present), f.change(ctx, f.remove, present, f.entries))
}

func (f file) change(ctx context.Context, option string, entries, except []string) error {
	args := []string{f.selector}
	for _, entry := range entries {
		if !slices.Contains(except, entry) {
			args = append(args, option+entry)
		}
	}
	if len(args) == 1 {
		return nil
	}
	_, err := command(ctx, args...)
	return err
}

func command(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "firewall-cmd", args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("firewall-cmd %s: %w: %s; see journalctl -u firewalld", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(output)), nil
}
