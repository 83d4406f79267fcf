package desired

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestHolds(t *testing.T) {
	down, absent := NotSynced{Reason: "down"}, NotSynced{State: SourceAbsent, Reason: "absent"}
	accounted := NotSynced{Reason: "down", Accounted: sets.New[types.UID]("pod")}
	for name, test := range map[string]struct {
		notSynced    map[string]NotSynced
		source, want string
	}{
		"all read":                      {nil, SourceFile, ""},
		"own source not synced":         {map[string]NotSynced{SourceHTTP: down}, SourceHTTP, "down"},
		"other source not synced":       {map[string]NotSynced{SourceHTTP: down}, SourceFile, ""},
		"own source absent":             {map[string]NotSynced{SourceFile: absent}, SourceFile, "absent"},
		"known to be removed":           {map[string]NotSynced{SourceHTTP: accounted}, SourceHTTP, ""},
		"no source, one absent":         {map[string]NotSynced{SourceFile: absent}, "", ""},
		"no source, one not synced":     {map[string]NotSynced{SourceFile: absent, SourceHTTP: down}, "", "down"},
		"no source, known as removed":   {map[string]NotSynced{SourceFile: down, SourceHTTP: accounted}, "", ""},
		"no source, first reason holds": {map[string]NotSynced{SourceFile: {Reason: "unread"}, SourceHTTP: down}, "", "unread"},
	} {
		got, held := State{NotSynced: test.notSynced}.Holds(test.source, "pod")
		if got != test.want || held != (test.want != "") {
			t.Errorf("%s: Holds = %q, %t, want %q", name, got, held, test.want)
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
