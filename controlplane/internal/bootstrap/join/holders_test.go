package join

import (
	"errors"
	"testing"
)

func TestNoHolderIsRememberedPastAWrite(t *testing.T) {
	for name, revoke := range map[string]func(h *holders, read func() (string, error), store func()){
		"after a read": func(h *holders, read func() (string, error), store func()) {
			_, _ = h.lookUp("a", read)
			_, _ = h.change("a", func() (bool, error) {
				store()
				return true, nil
			})
		},
		"around a read": func(h *holders, read func() (string, error), store func()) {
			_, _ = h.change("a", func() (bool, error) {
				_, _ = h.lookUp("a", read)
				store()
				return true, nil
			})
		},
		"within a read": func(h *holders, read func() (string, error), store func()) {
			_, _ = h.lookUp("a", func() (string, error) {
				defer func() {
					_, _ = h.change("a", func() (bool, error) {
						store()
						return true, nil
					})
				}()
				return read()
			})
		},
		"after it has timed out": func(h *holders, read func() (string, error), store func()) {
			_, _ = h.change("a", func() (bool, error) { return false, errors.New("no answer") })
			_, _ = h.lookUp("a", read)
			store()
		},
	} {
		h := newHolders()
		stored := "key"
		read := func() (string, error) { return stored, nil }
		revoke(h, read, func() { stored = "" })
		if key, err := h.lookUp("a", read); key != "" || err != nil {
			t.Errorf("with a revocation %s, the holder is %q (%v)", name, key, err)
		}
	}
}

func TestAHolderIsReadOnce(t *testing.T) {
	h := newHolders()
	reads := 0
	for range 3 {
		if key, _ := h.lookUp("a", func() (string, error) {
			reads++
			return "key", nil
		}); key != "key" || reads != 1 {
			t.Errorf("got %q after %d reads", key, reads)
		}
	}
}
