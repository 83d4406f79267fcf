package main

import (
	"slices"
	"testing"
)

func TestFindingsNameTheirLines(t *testing.T) {
	for _, test := range []struct {
		name, path, body string
		lines            []int
	}{
		{"a header that declares", "a.go", "func f() { if err := g(); err != nil {} }", nil},
		{"a header that assigns", "a.go", "func f() {\nif k.listed = false; k.ok {} }", []int{3}},
		{"a header that counts", "a.go", "func f() { if a {} else if n++; n > 1 {} }", []int{2}},
		{"a header that calls", "a.go", "func f() { switch g(); {} }", []int{2}},
		{"a part of a name", "a.go", "var lastWish int", []int{2}},
		{"a part of a word", "a.go", "var history, headroom, NewStore int", nil},
		{"a comment", "a.go", "/* One\nsetback. */", []int{3}},
		{"a message", "a.go", `const m = "no room"`, []int{2}},
		{"a stored name", "a.go", "type r struct{ Retries int `json:\"setbacks\"` }", nil},
		{"the firewall's word elsewhere", "a.go", "var verdict int", []int{2}},
		{"the firewall's word", "network/a.go", "var verdict int", nil},
	} {
		findings, err := checkGo(test.path, "package a\n"+test.body)
		if err != nil {
			t.Fatalf("%s: %v", test.name, err)
		}
		var lines []int
		for _, found := range findings {
			lines = append(lines, found.line)
		}
		if !slices.Equal(lines, test.lines) {
			t.Errorf("%s: got %v, want findings on lines %v", test.name, findings, test.lines)
		}
	}
}
