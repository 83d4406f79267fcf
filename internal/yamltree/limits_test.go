package yamltree

import (
	"strings"
	"testing"
)

func TestEveryStyleIsMeasuredAlikeAndMayReachItsLimits(t *testing.T) {
	want := Size{Values: 7, Bytes: 6}
	for _, text := range []string{
		"a:\n- b: c\n- b: c\nd:\n",
		"{a: [{b: c}, {b: c}], d: }",
		"a: [&x {b: c}, *x]\rd:",
		`{"a": [{"b": "c"}, {"b": "c"}], "d": ""}`,
	} {
		exact := Limits{Values: want.Values, Bytes: want.Bytes, Items: 2}
		if got, err := Parse([]byte(text), exact); err != nil || got.Size != want {
			t.Errorf("%q: got %+v, %v", text, got.Size, err)
		}
		for _, less := range []Limits{{6, 6, 2}, {7, 5, 2}, {7, 6, 1}} {
			if _, err := Parse([]byte(text), less); !IsPastLimit(err) {
				t.Errorf("%q within %+v: got %v", text, less, err)
			}
		}
	}
}

func TestNestingEndsAtTheSameLevelInYAMLAndJSON(t *testing.T) {
	for _, opening := range []string{`{"a":`, "{a: "} {
		for levels, past := range map[int]bool{MaxDepth: false, MaxDepth + 1: true, 20_000: true} {
			_, err := Parse([]byte(strings.Repeat(opening, levels)+"1"+strings.Repeat("}", levels)), Limits{1e6, 1e6, 1})
			if (err != nil) != past || past && !strings.Contains(err.Error(), "nested deeper") {
				t.Errorf("%d levels of %s: got %v", levels, opening, err)
			}
		}
	}
}

func TestTheParserIsStoppedByEveryKindOfPunctuation(t *testing.T) {
	for _, unit := range []string{"- a\n", "-\r", "-\u0085", "-\u2028", "? a\n", "a: b\n", "a,", "[", "# a\n", "# a\n# a\n# a\n---\n"} {
		text := strings.Repeat(unit, 5000)
		if unit == "a," {
			text = "[" + text
		}
		if _, err := Parse([]byte(text), Limits{1000, 1e6, 1e6}); !IsPastLimit(err) || !strings.Contains(err.Error(), "2000 YAML punctuation marks") {
			t.Errorf("%q: got %v", unit, err)
		}
	}
}

func TestPunctuationInATextCountsOnlyUntilItsDocumentEnds(t *testing.T) {
	document := "---\ncsv: |\n" + strings.Repeat("  one,two\n", 1500)
	if got, err := Parse([]byte(strings.Repeat(document, 5)), Limits{1000, 1e6, 10}); err != nil || len(got.Documents) != 5 {
		t.Errorf("got %d documents, %v", len(got.Documents), err)
	}
}

func TestALimitsErrorQuotesNoKeyThatMayHoldASecret(t *testing.T) {
	if _, err := Parse([]byte("env: {password:hunter2: [a, b]}"), Limits{100, 100, 1}); err == nil || err.Error() != "line 1: env: has more than the limit of 1 items; shorten the list" {
		t.Errorf("got %v", err)
	}
}
