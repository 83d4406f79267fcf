package fairness

import (
	"context"
	"net/http"
	"sync"

	"golang.org/x/sync/semaphore"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apiserver/pkg/util/flowcontrol"
	"k8s.io/apiserver/pkg/util/flowcontrol/fairqueuing"
	work "k8s.io/apiserver/pkg/util/flowcontrol/request"

	"berth/internal/api/stall"
)

// maxYielded bounds the writes that go on without a seat. Further ones keep theirs, so a slow webhook is no way around the limits.
const maxYielded = 1000

// seat is the place of a write that may give it up before it ends.
type seat struct {
	released chan struct{}
	release  func()
}

type seatKey struct{}

// noticeStalls has a request release its seat when it stalls: a write on a webhook, or any that is passed on to another server.
func noticeStalls(next http.Handler, isPassedOn func(*http.Request) bool) http.Handler {
	yielded := semaphore.NewWeighted(maxYielded)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && !isPassedOn(r) {
			next.ServeHTTP(w, r)
			return
		}
		released := make(chan struct{})
		own := seat{released, sync.OnceFunc(func() { close(released) })}
		ctx, _ := stall.Notify(context.WithValue(r.Context(), seatKey{}, own), func() {
			if yielded.TryAcquire(1) {
				context.AfterFunc(r.Context(), func() { yielded.Release(1) })
				own.release()
			}
		})
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// yielding runs a write beside the library's call that holds its seat, and not within it.
type yielding struct{ flowcontrol.Interface }

func (y yielding) Handle(ctx context.Context, request flowcontrol.RequestDigest, classified func(*flowcontrolv1.FlowSchema, *flowcontrolv1.PriorityLevelConfiguration, string),
	estimate func() work.WorkEstimate, queued fairqueuing.QueueNoteFn, execute func()) {
	own, mayYield := ctx.Value(seatKey{}).(seat)
	if !mayYield {
		y.Interface.Handle(ctx, request, classified, estimate, queued, execute)
		return
	}
	seated := make(chan bool, 1)
	go func() {
		defer close(seated)
		y.Interface.Handle(ctx, request, classified, estimate, queued, func() {
			seated <- true
			<-own.released
		})
	}()
	if <-seated {
		defer own.release()
		execute()
	}
}
