// Package firewalld has firewalld let Berth's traffic pass. A packet must pass every table of nftables, and only firewalld may change its own.
//
// Berth adds policies and no zone, so no link or address changes its zone. They are permanent, and so outlast a reload while the agent is away.
package firewalld

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
)

// PolicyName is one of Berth's policies.
type PolicyName string

// The first two are for forwarded traffic, and are apart as a machine may have an agent for each. Node is for the machine's own ports.
const (
	Bridge  PolicyName = "berth-bridge"
	Cluster PolicyName = "berth-cluster"
	Node    PolicyName = "berth-node"
)

func policyNames() []PolicyName { return []PolicyName{Bridge, Cluster, Node} }

const (
	folder   = "/etc/firewalld"
	nodesSet = "berth-nodes"
	header   = `<?xml version="1.0" encoding="utf-8"?>` + "\n<!-- berth-agent writes this file, and berth-agent reset removes it. -->\n"
)

// Config is what is to pass. A policy without an entry is left as it is.
type Config struct {
	Policies map[PolicyName][]Rule
	// Nodes are the senders for a rule with a port. They go with the policy Node.
	Nodes []netip.Addr
}

// Rule accepts what is between two ranges, of which one may be left out, or what is sent to a port. Without a range, that is from the nodes.
type Rule struct {
	From, To netip.Prefix
	Protocol string
	Port     uint16
}

type element struct {
	name string
	// attributes are in the order in which firewall-cmd lists them.
	attributes string
}

func (r Rule) elements() (elements []element) {
	if r.From.IsValid() {
		elements = append(elements, element{"source", fmt.Sprintf("address=%q", r.From.Masked())})
	}
	if r.To.IsValid() {
		elements = append(elements, element{"destination", fmt.Sprintf("address=%q", r.To.Masked())})
	}
	if len(elements) == 0 {
		elements = []element{{"source", fmt.Sprintf("ipset=%q", nodesSet)}}
	}
	if r.Port != 0 {
		elements = append(elements, element{"port", fmt.Sprintf(`port="%d" protocol=%q`, r.Port, r.Protocol)})
	}
	return elements
}

// String is the rule in firewalld's rich language.
func (r Rule) String() string {
	text := `rule family="ipv4"`
	for _, e := range r.elements() {
		text += " " + e.name + " " + e.attributes
	}
	return text + " accept"
}

// file is a permanent object, with the options of firewall-cmd that change its running copy.
type file struct {
	path, content string
	// selector picks the object, list prints its entries, and add and remove take one.
	selector, list, add, remove string
	entries                     []string
}

func policyFile(name PolicyName, rules []Rule) file {
	f := file{
		path:     filepath.Join(folder, "policies", string(name)+".xml"),
		selector: "--policy=" + string(name), list: "--list-rich-rules", add: "--add-rich-rule=", remove: "--remove-rich-rule=",
	}
	egress := "ANY"
	if name == Node {
		egress = "HOST"
	}
	var content strings.Builder
	fmt.Fprintf(&content, "%s<policy target=\"CONTINUE\">\n  <ingress-zone name=\"ANY\"/>\n  <egress-zone name=%q/>\n", header, egress)
	for _, rule := range rules {
		f.entries = append(f.entries, rule.String())
		content.WriteString(`  <rule family="ipv4">`)
		for _, e := range rule.elements() {
			fmt.Fprintf(&content, "<%s %s/>", e.name, e.attributes)
		}
		content.WriteString("<accept/></rule>\n")
	}
	f.content = content.String() + "</policy>\n"
	return f
}

func nodesFile(nodes []netip.Addr) file {
	f := file{
		path:     filepath.Join(folder, "ipsets", nodesSet+".xml"),
		selector: "--ipset=" + nodesSet, list: "--get-entries", add: "--add-entry=", remove: "--remove-entry=",
	}
	var content strings.Builder
	content.WriteString(header + "<ipset type=\"hash:ip\">\n")
	for _, node := range nodes {
		f.entries = append(f.entries, node.String())
		fmt.Fprintf(&content, "  <entry>%s</entry>\n", node)
	}
	f.content = content.String() + "</ipset>\n"
	return f
}

// files has the set first, as a policy names it.
func (c Config) files() (files []file) {
	if _, owned := c.Policies[Node]; owned {
		files = append(files, nodesFile(c.Nodes))
	}
	for _, name := range policyNames() {
		if rules, owned := c.Policies[name]; owned {
			files = append(files, policyFile(name, rules))
		}
	}
	return files
}

// emptyFiles are those of all objects, which let nothing pass.
func emptyFiles() []file {
	return Config{Policies: map[PolicyName][]Rule{Bridge: nil, Cluster: nil, Node: nil}}.files()
}
