package mask

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestApply(t *testing.T) {
	var secrets Secrets
	for _, value := range []string{"hunter2\n", "ter2go", "", " ", `p"w d&`, "[db]\npassword = 'swordfish'\n}\n"} {
		secrets.Add(value)
	}
	for text, want := range map[string]string{
		"nothing {} here":         "nothing {} here",
		"a hunter2, b hunter2":    "a [redacted], b [redacted]",
		"overlap hunter2go!":      "overlap [redacted]!",
		"base64 aHVudGVyMgo=":     "base64 [redacted]=",
		`{"pw": "p\"w d\u0026"}`:  `{"pw": "[redacted]"}`,
		"?pw=p%22w+d%26":          "?pw=[redacted]",
		"wrong swordfish for bob": "wrong [redacted] for bob",
		"ends with hunt":          "ends with hunt",
	} {
		if got := secrets.Apply(text, false); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestNoPartOfASecretIsLeftWhereverTheTextIsCut(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var secrets Secrets
		text := ""
		for range 1 + random.IntN(4) {
			secret := ""
			for range 1 + random.IntN(12) {
				secret += string(rune('0' + random.IntN(3)))
			}
			secrets.Add(secret)
			text += strings.Repeat("-", random.IntN(2)) + secret
		}
		if got := secrets.Apply(text[:random.IntN(len(text)+1)], true); strings.ContainsAny(got, "012") {
			t.Fatalf("seed %d: %q became %q", seed, text, got)
		}
	}
}
