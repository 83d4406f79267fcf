package podnet

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// filterTable is the rules of each chain of iptables' table filter, as it lists them.
type filterTable map[string][]string

func parseFilter(listing string) filterTable {
	table := filterTable{}
	for line := range strings.Lines(listing) {
		verb, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		chain, rule, _ := strings.Cut(rest, " ")
		switch verb {
		case "-N":
			table[chain] = nil
		case "-A":
			table[chain] = append(table[chain], rule)
		}
	}
	return table
}

func readFilter() (filterTable, error) {
	listing, err := runIPTables("iptables", "", "--list-rules")
	return parseFilter(listing), err
}

// applyFilter makes the changes in one transaction.
func applyFilter(commands []string) error {
	if len(commands) == 0 {
		return nil
	}
	_, err := runIPTables("iptables-restore", "*filter\n"+strings.Join(commands, "\n")+"\nCOMMIT\n", "--noflush")
	return err
}

func runIPTables(program, input string, args ...string) (string, error) {
	var complaint bytes.Buffer
	command := exec.Command(program, append([]string{"--wait", strconv.Itoa(lockWaitSeconds)}, args...)...)
	command.Stdin, command.Stderr = strings.NewReader(input), &complaint
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(complaint.Bytes()))
	}
	return string(output), nil
}

// stamp is the comment of a chain's first rule. The rules themselves cannot be compared, as iptables spells them in its own way.
func (c forwardChain) stamp() string {
	return fmt.Sprintf("berth-%.4x", sha256.Sum256([]byte(strings.Join(c.rules, "\n"))))
}

func (t filterTable) holds(c forwardChain) bool {
	rules, exists := t[c.name]
	return exists && len(rules) == len(c.rules) && (len(rules) == 0 || strings.Contains(rules[0], c.stamp()))
}

// plan is pure. It lists the commands of iptables-restore that give the table these chains, with the jumps to them in their place.
// It keeps Berth's other chains, which may be another agent's.
func (t filterTable) plan(wanted []forwardChain) (commands []string) {
	var filling []string
	for _, chain := range wanted {
		if t.holds(chain) {
			continue
		}
		commands = append(commands, ":"+chain.name+" - [0:0]")
		for i, rule := range chain.rules {
			if i == 0 {
				rule = "-m comment --comment " + chain.stamp() + " " + rule
			}
			filling = append(filling, "-A "+chain.name+" "+rule)
		}
	}
	commands = append(commands, filling...)

	var jumps []string
	for _, name := range hookedChains() {
		if slices.Contains(t["FORWARD"], "-j "+name) || slices.ContainsFunc(wanted, func(c forwardChain) bool { return c.name == name }) {
			jumps = append(jumps, "-j "+name)
		}
	}
	others := slices.DeleteFunc(slices.Clone(t["FORWARD"]), isOwnRule)
	place := policyStart(others)
	if slices.Equal(t["FORWARD"], slices.Concat(others[:place], jumps, others[place:])) {
		return commands
	}
	commands = append(commands, t.unhook(isOwnRule)...)
	for i, jump := range jumps {
		if place == len(others) {
			commands = append(commands, "-A FORWARD "+jump)
		} else {
			commands = append(commands, fmt.Sprintf("-I FORWARD %d %s", place+i+1, jump))
		}
	}
	return commands
}

// isOwnRule also holds for the rules of the bridge that earlier releases put straight into FORWARD.
func isOwnRule(rule string) bool {
	return isOwnJump(rule) || strings.Contains(rule, BridgeName) && strings.Contains(rule, "-m comment --comment berth ")
}

// policyStart finds a policy that is written as a rule: one that refuses everything, with nothing of effect after it.
func policyStart(rules []string) int {
	start := len(rules)
	for i, rule := range slices.Backward(rules) {
		switch {
		case rule == "-j DROP", strings.HasPrefix(rule, "-j REJECT"):
			start = i
		case !strings.HasSuffix(rule, "-j ACCEPT"):
			return start
		}
	}
	return start
}

func (t filterTable) unhook(leaves func(rule string) bool) (commands []string) {
	for _, rule := range t["FORWARD"] {
		if leaves(rule) {
			commands = append(commands, "-D FORWARD "+rule)
		}
	}
	return commands
}

// planRemoval is pure. It lists the commands that take away all of Berth's forwarding rules.
func (t filterTable) planRemoval() []string {
	var flushing, deleting []string
	for _, name := range append(hookedChains(), outboundChain) {
		if _, exists := t[name]; exists {
			flushing, deleting = append(flushing, "-F "+name), append(deleting, "-X "+name)
		}
	}
	return slices.Concat(t.unhook(isOwnRule), flushing, deleting)
}
