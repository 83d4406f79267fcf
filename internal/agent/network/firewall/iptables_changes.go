package firewall

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Changes are those to a table of iptables, as it was listed. Making them is pure, and Commit reports their errors.
type Changes struct {
	listing Listing
	// The phases keep to iptables' order: nothing can be named before it exists, or deleted while it is named.
	declaring, filling, editing, flushing, deleting []string
	err                                             error
}

// Begin starts changes to the listed table.
func (l Listing) Begin() *Changes { return &Changes{listing: l} }

// Script is the commands for iptables-restore.
func (c *Changes) Script() ([]string, error) {
	return slices.Concat(c.declaring, c.filling, c.editing, c.flushing, c.deleting), c.err
}

func (c *Changes) compile(rule Rule) string {
	arguments, err := rule.arguments()
	c.err = errors.Join(c.err, err)
	for i, argument := range arguments {
		// Only a comment can have a space, and none has a quote.
		if strings.Contains(argument, " ") {
			arguments[i] = `"` + argument + `"`
		}
	}
	return strings.Join(arguments, " ")
}

// SetChain gives one of Berth's own chains these rules, unless it has them.
func (c *Changes) SetChain(name string, rules []Rule) {
	var texts []string
	for _, rule := range rules {
		texts = append(texts, c.compile(rule))
	}
	// iptables spells rules in its own way, so they are compared by a hash in the first one's comment.
	stamp := fmt.Sprintf("berth-%.4x", sha256.Sum256([]byte(strings.Join(texts, "\n"))))
	listed, exists := c.listing.Rules[name]
	if exists && len(listed) == len(rules) && (len(listed) == 0 || strings.Contains(listed[0], stamp)) {
		return
	}
	c.declaring = append(c.declaring, ":"+name+" - [0:0]")
	for i, text := range texts {
		if i == 0 {
			text = c.compile(rules[0].Commented(stamp))
		}
		c.filling = append(c.filling, "-A "+name+" "+text)
	}
}

// DeleteChain deletes a chain with its rules, if it is there.
func (c *Changes) DeleteChain(name string) {
	if _, exists := c.listing.Rules[name]; exists {
		c.flushing = append(c.flushing, "-F "+name)
		c.deleting = append(c.deleting, "-X "+name)
	}
}

// Append adds a rule at the end of a chain.
func (c *Changes) Append(chain string, rule Rule) {
	c.editing = append(c.editing, "-A "+chain+" "+c.compile(rule))
}

// Insert adds a rule, before which the chain then has so many others.
func (c *Changes) Insert(chain string, before int, rule Rule) {
	c.editing = append(c.editing, fmt.Sprintf("-I %s %d %s", chain, before+1, c.compile(rule)))
}

// Delete deletes a rule that the chain has.
func (c *Changes) Delete(chain string, rule Rule) {
	c.editing = append(c.editing, "-D "+chain+" "+c.compile(rule))
}

// DeleteListed deletes those of a chain's rules whose text is chosen.
func (c *Changes) DeleteListed(chain string, chosen func(rule string) bool) {
	for _, rule := range c.listing.Rules[chain] {
		if chosen(rule) {
			c.editing = append(c.editing, "-D "+chain+" "+rule)
		}
	}
}
