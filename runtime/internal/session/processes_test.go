package session

import (
	"fmt"
	"testing"
)

func TestAProgramsNameCannotPassForOtherFields(t *testing.T) {
	got, found := parseStat("41 (a) Z 1 1 1 (b) S 40 41 39 0 -1 4194304 82 0 0 0 0 0 0 0 20 0 1 0 777 2990080 221\n")
	if want := (process{pid: 41, parent: 40, session: 39, started: "777"}); !found || got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if _, found := parseStat(""); found {
		t.Error("a process that is gone was found")
	}
}

func TestALaterProcessWithTheLeadersNumberIsLeftAlone(t *testing.T) {
	ended, inContainer := Session{Leader: 10, LeaderExited: true}, func(int) bool { return true }
	orphan := process{pid: 11, parent: 1, session: 10}
	if got := ended.members([]process{orphan}, inContainer); len(got) != 1 {
		t.Errorf("of a command that left an orphan, found %v", got)
	}
	if got := ended.members([]process{{pid: 10, session: 10}, orphan}, inContainer); len(got) != 0 {
		t.Errorf("of another command, found %v", got)
	}
}

func TestACommandIsItsSessionAndItsDescendants(t *testing.T) {
	all := []process{
		{pid: 1, session: 1},
		{pid: 10, session: 10},
		{pid: 11, parent: 10, session: 10},
		// A child in a session of its own, an orphan, and the orphan of a hook.
		{pid: 12, parent: 11, session: 12},
		{pid: 13, parent: 1, session: 10},
		{pid: 21, parent: 1, session: 20},
	}
	var got [][]int
	for i, generation := range generations(all, func(p process) bool { return p.session == 10 }) {
		got = append(got, nil)
		for _, p := range generation {
			got[i] = append(got[i], p.pid)
		}
	}
	if want := "[[10 13] [11] [12]]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
