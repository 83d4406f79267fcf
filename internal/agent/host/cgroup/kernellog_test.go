package cgroup

import (
	"testing"
	"time"
)

func TestMentionsKill(t *testing.T) {
	const log = `<6>[   10.5] oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/berth/old,task=app,pid=1,uid=0
<6>[  100.5] oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/berth/plain,task=app,pid=2,uid=0
<6>[  100.5] oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/berth.slice/berth-scoped.scope,task=app,pid=3,uid=0
`
	for id, want := range map[string]bool{"old": false, "plain": true, "scoped": true, "lain": false, "other": false} {
		if got := mentionsKill(log, id, time.Minute); got != want {
			t.Errorf("%s: got %v", id, got)
		}
	}
}
