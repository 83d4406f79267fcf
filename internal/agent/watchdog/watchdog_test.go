package watchdog

import (
	"strings"
	"testing"
	"time"
)

func TestALoopIsStuckOnceItsAnswerIsOverdue(t *testing.T) {
	var loops Loops
	quick, slow := loops.Add("quick", 0), loops.Add("slow", time.Minute)
	expect := func(second int64, want string) {
		t.Helper()
		if got := strings.Join(loops.Ping(time.Unix(second, 0)), " "); got != want {
			t.Errorf("at second %d: got %q, want %q", second, got, want)
		}
	}
	expect(0, "")
	<-quick.Pings
	expect(30, "")
	expect(60, "quick")
	expect(61, "quick slow")
	<-slow.Pings
	expect(62, "quick")
	quick.Leave()
	expect(63, "")
}
