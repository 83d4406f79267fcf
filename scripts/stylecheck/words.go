package main

import (
	"fmt"
	"regexp"
	"strings"
)

// word also finds the parts of a name in camel case.
var word = regexp.MustCompile(`[A-Z]?[a-z]+`)

// replacement gives the field's word for one that a Kubernetes engineer would not guess or search for, or "".
func replacement(path, word string) string {
	switch strings.ToLower(word) {
	case "wish", "wishes", "wished":
		return "desired state"
	case "situation", "situations":
		return "state"
	case "sight", "sights", "sighting", "sighted":
		return "observation"
	case "doubt", "doubts", "doubted", "doubtful":
		return "not synced, or unknown outcome"
	case "misfit", "misfits":
		return "admission failure"
	case "room":
		return "capacity, or free space"
	case "news":
		return "status, or update"
	case "crew":
		return "workers"
	case "desk":
		return "inbox"
	case "bell", "bells":
		return "signal"
	case "setback", "setbacks":
		return "retry state"
	case "forgive", "forgives", "forgiven":
		return "reset back-off"
	case "patience":
		return "timeout"
	case "chronicle", "story", "stories":
		return "timeline"
	case "rush":
		return "load"
	case "verdict", "verdicts":
		// It is nftables' own word.
		if strings.Contains(path, "network/") {
			return ""
		}
		return "result"
	}
	return ""
}

// checkWords reports the retired words in a text that begins on firstLine.
func checkWords(path, text string, firstLine int) []finding {
	var findings []finding
	for i, line := range strings.Split(text, "\n") {
		for _, found := range word.FindAllString(line, -1) {
			if better := replacement(path, found); better != "" {
				findings = append(findings, finding{firstLine + i, fmt.Sprintf("say %s, not %q", better, found)})
			}
		}
	}
	return findings
}
