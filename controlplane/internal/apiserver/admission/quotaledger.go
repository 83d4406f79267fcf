package admission

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/apifield"
	"berth/internal/api/podspec"
)

// ledgerLife bounds how long a write that no quota saw, such as one under way when the quota was made, can be missed.
const ledgerLife = time.Second

// ledgers put the writes under quota in order, on all servers, and spare a burst of them the count of the whole namespace for each.
// Their number is fixed, so they leave nothing behind in etcd. Namespaces that share one only wait for each other.
type ledgers struct {
	etcd *etcd.Client
	all  [64]ledger
}

type ledger struct {
	// mu is held until the write has ended. It spares this server's writes the retries that the guard would cost them.
	mu     sync.Mutex
	holder atomic.Pointer[etcd.Guard]

	// The counts hold for subject, as long as revision is that of the last write under this ledger.
	subject  string
	revision int64
	counted  time.Time
	counts   map[types.UID]count
	// pending is what the holder's write adds if it lands.
	pending []charge
}

type count struct {
	spec v1.ResourceQuotaSpec
	used v1.ResourceList
}

// open keeps every other write of the subject out until the guarded one has ended.
func (l *ledgers) open(ctx context.Context, guard *etcd.Guard, subject string) (*ledger, error) {
	index := crc32.ChecksumIEEE([]byte(subject)) % uint32(len(l.all))
	opened := &l.all[index]
	// An update is validated again each time that the library retries it.
	if opened.holder.Load() != guard {
		opened.mu.Lock()
		opened.holder.Store(guard)
		guard.Finally(opened.close)
	}
	opened.pending = nil
	revision, err := guard.Exclusive(ctx, l.etcd, fmt.Sprint("quota/", index))
	if err != nil || revision != opened.revision || subject != opened.subject || time.Since(opened.counted) > ledgerLife {
		opened.counts = nil
	}
	opened.subject = subject
	opened.revision = revision
	return opened, err
}

func (l *ledger) close(written int64) {
	defer l.mu.Unlock()
	l.holder.Store(nil)
	if written == 0 {
		return
	}
	l.revision = written
	for _, charge := range l.pending {
		l.counts[charge.quota.UID] = count{charge.quota.Spec, podspec.Sum(l.used(charge.quota), charge.added)}
	}
}

func (l *ledger) knows(charges []charge) bool {
	return !slices.ContainsFunc(charges, func(charge charge) bool {
		known, found := l.counts[charge.quota.UID]
		return !found || !apifield.Equal(known.spec, charge.quota.Spec)
	})
}

func (l *ledger) used(quota *v1.ResourceQuota) v1.ResourceList { return l.counts[quota.UID].used }

func (l *ledger) recount(quotas []*v1.ResourceQuota, used func(*v1.ResourceQuota) v1.ResourceList) {
	l.counted = time.Now()
	l.counts = map[types.UID]count{}
	for _, quota := range quotas {
		l.counts[quota.UID] = count{quota.Spec, used(quota)}
	}
}
