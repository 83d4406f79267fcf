package pki

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func ids(keys []Key) string {
	var all []string
	for _, key := range keys {
		all = append(all, "<"+key.ID+">")
	}
	return strings.Join(all, "")
}

func TestWhichKeysSignAndCheckTokens(t *testing.T) {
	now := time.Now()
	later := now.Add(time.Hour)
	for want, keys := range map[string][]Key{
		"<>":         nil,
		"<><staged>": {{ID: "staged"}},
		"<a><>":      {{ID: "a", Rank: 1, EarlierEnd: later}},
		"<a>":        {{ID: "a", Rank: 1, EarlierEnd: now}},
		"<b><a>":     {{ID: "a", Rank: 1, EarlierEnd: now}, {ID: "b", Rank: 2, EarlierEnd: later}},
		// A rotation without an overlap also ends the overlap of an earlier one.
		"<b><staged>": {{ID: "a", Rank: 1, EarlierEnd: later}, {ID: "b", Rank: 2, EarlierEnd: now}, {ID: "staged"}},
	} {
		if got := ids(Keys{Rotations: Rotations{Tokens: keys}}.TokenKeys(now)); got != want {
			t.Errorf("%+v: got %s, want %s", keys, got, want)
		}
	}
}

func TestRotationsMergeInAnyOrderAndLoseNoKey(t *testing.T) {
	one := Rotations{Secrets: []Key{{ID: "a"}, {ID: "b", Rank: 1}}, Admin: 2}
	other := Rotations{Secrets: []Key{{ID: "a", Rank: 2}, {ID: "c"}}, Admin: 1}
	merged := one.Merge(other)
	if got := ids(Keys{Rotations: merged}.SecretsKeys()); got != "<a><b><><c>" || merged.Count() != 4 {
		t.Errorf("got %s and the count %d", got, merged.Count())
	}
	if !reflect.DeepEqual(merged, other.Merge(one)) || !reflect.DeepEqual(merged, merged.Merge(one)) {
		t.Error("the order or a repeat makes a difference")
	}
}
