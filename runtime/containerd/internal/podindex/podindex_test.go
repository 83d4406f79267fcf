package podindex

import (
	"slices"
	"testing"
)

func TestAnAnswerNeverUndoesWhatWasAddedWhileItWasUnderWay(t *testing.T) {
	for name, forget := range map[string]func(*Index, Mark){
		"drop": func(r *Index, since Mark) {
			r.Drop("pod", "gone", since)
			r.Drop("pod", "again", since)
		},
		"sweep": (*Index).Sweep,
	} {
		var r Index
		r.Add("pod", "gone")
		r.Add("pod", "again")
		since := r.Mark()
		r.Add("pod", "again")
		forget(&r, since)
		if ids, _ := r.Of("pod"); !slices.Equal(ids, []string{"again"}) {
			t.Errorf("%s leaves %v", name, ids)
		}
		forget(&r, r.Mark())
		if len(r.added) > 0 {
			t.Errorf("a second %s leaves %v", name, r.added)
		}
	}
}

func TestItIsCompleteOnlyWhileItIsFollowed(t *testing.T) {
	var r Index
	expect := func(want bool) {
		t.Helper()
		if _, complete := r.Of("pod"); complete != want {
			t.Errorf("complete is %t", complete)
		}
	}
	expect(false)
	first, second := r.Follow(), r.Follow()
	first()
	expect(true)
	second()
	expect(false)
}
