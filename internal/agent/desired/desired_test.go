package desired

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestHold(t *testing.T) {
	down, absent := Doubt{Reason: "down"}, Doubt{Reason: "absent", Absent: true}
	accounted := Doubt{Reason: "down", Accounted: sets.New[types.UID]("pod")}
	for name, test := range map[string]struct {
		doubts       map[string]Doubt
		source, want string
	}{
		"all read":                      {nil, SourceFile, ""},
		"own source in doubt":           {map[string]Doubt{SourceHTTP: down}, SourceHTTP, "down"},
		"other source in doubt":         {map[string]Doubt{SourceHTTP: down}, SourceFile, ""},
		"own source absent":             {map[string]Doubt{SourceFile: absent}, SourceFile, "absent"},
		"known to be removed":           {map[string]Doubt{SourceHTTP: accounted}, SourceHTTP, ""},
		"no source, one absent":         {map[string]Doubt{SourceFile: absent}, "", ""},
		"no source, one in doubt":       {map[string]Doubt{SourceFile: absent, SourceHTTP: down}, "", "down"},
		"no source, known as removed":   {map[string]Doubt{SourceFile: down, SourceHTTP: accounted}, "", ""},
		"no source, first reason holds": {map[string]Doubt{SourceFile: {Reason: "unread"}, SourceHTTP: down}, "", "unread"},
	} {
		if got := (State{Doubts: test.doubts}).Hold(test.source, "pod"); got != test.want {
			t.Errorf("%s: Hold = %q, want %q", name, got, test.want)
		}
	}
}

func TestFilesOutrankTheURL(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{SourceFile, SourceFile}: true, {SourceFile, SourceHTTP}: true, {SourceHTTP, SourceHTTP}: true, {SourceHTTP, SourceFile}: false,
	} {
		if got := Outranks(pair[0], pair[1]); got != want {
			t.Errorf("Outranks(%s, %s) = %t", pair[0], pair[1], got)
		}
	}
}
