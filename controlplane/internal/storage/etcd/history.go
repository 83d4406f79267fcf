package etcd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"berth/internal/statefile"
)

const (
	paddingKey = "/berth/padding"
	// unseenRevisions allows for writes that the server has not heard of, or had not saved when it crashed.
	unseenRevisions = 1000
	// maxPadding is a few minutes of writing.
	maxPadding     = 1_000_000
	paddingWriters = 64
	// restoreLeap is more than etcd moves between two answers, unless a restore has bumped its revision.
	// A server that was merely cut off for that long loses nothing by starting over.
	restoreLeap = 100_000

	checkInterval = time.Second
	saveInterval  = 10 * time.Second
)

// ErrRewound means that etcd was restored to older contents, so that every cache and watch is wrong.
var ErrRewound = errors.New("etcd was restored")

// History knows the highest revision that clients may have seen, and notices when etcd falls behind it.
type History struct {
	file statefile.File[int64]
	log  *slog.Logger

	mutex   sync.Mutex
	highest int64
	// rewound is nil while a new connection catches up.
	rewound chan struct{}
}

// LoadHistory reads what earlier runs have seen.
func LoadHistory(file statefile.File[int64], log *slog.Logger) *History {
	highest, _, err := file.Load()
	if err != nil {
		log.Warn("cannot tell whether etcd was restored while the server was down", "error", err)
	}
	return &History{file: file, log: log, highest: highest}
}

func (h *History) state() (highest int64, rewound chan struct{}) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.highest, h.rewound
}

// intercept checks each answer. Reads and writes are linearizable, so none may be older than one that came before its request.
func (h *History) intercept(ctx context.Context, method string, request, reply any, connection *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	least, rewound := h.state()
	if err := invoke(ctx, method, request, reply, connection, options...); err != nil || rewound == nil {
		return err
	}
	var revision int64
	switch reply := reply.(type) {
	case *etcdserverpb.RangeResponse:
		revision = reply.Header.Revision
	case *etcdserverpb.TxnResponse:
		revision = reply.Header.Revision
		if wrote(reply) {
			least++
		}
	default:
		return nil
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	select {
	case <-rewound:
		return ErrRewound
	default:
	}
	// The caches would recover from a leap one by one, and the controllers would act on a mix of old and new contents.
	if revision < least || revision > h.highest+restoreLeap {
		close(rewound)
		return ErrRewound
	}
	h.highest = max(h.highest, revision)
	return nil
}

func wrote(response *etcdserverpb.TxnResponse) bool {
	return slices.ContainsFunc(response.GetResponses(), func(op *etcdserverpb.ResponseOp) bool {
		return op.GetResponsePut() != nil || op.GetResponseDeleteRange().GetDeleted() > 0 || wrote(op.GetResponseTxn())
	})
}

// catchUp writes to a restored etcd until no revision can mean two things. A watch that resumes
// from before the restore is then too old, and its client lists again.
func (c *Client) catchUp(ctx context.Context) error {
	h := c.history
	h.mutex.Lock()
	highest := h.highest
	wasRewound := h.rewound != nil
	h.rewound = nil
	h.mutex.Unlock()

	first, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	// Unlike the client's own calls, this one says why it could not connect.
	answer, err := etcdserverpb.NewKVClient(c.ActiveConnection()).Range(first, &etcdserverpb.RangeRequest{Key: []byte(paddingKey)}, grpc.WaitForReady(true))
	if err != nil {
		return fmt.Errorf("etcd at %s does not answer: %w; check that it runs, and the --etcd flags", strings.Join(c.Endpoints(), ","), err)
	}
	// A snapshot brings its alarm along, and the writes below and of a start would fail. ReclaimSpace finishes what takes long.
	brief, cancelBrief := context.WithTimeout(ctx, connectTimeout)
	defer cancelBrief()
	c.reclaimIfFull(brief)
	revision := answer.Header.Revision
	if target := highest + unseenRevisions; revision < highest || wasRewound && revision < target {
		if target-revision > maxPadding {
			return fmt.Errorf("etcd is at revision %d, and clients have seen %d; restore it with \"berth-controlplane snapshot restore\", "+
				"or if it is external with etcdutl's --bump-revision=%d --mark-compacted", revision, highest, target)
		}
		h.log.Warn("etcd was restored to an older revision; raising it before serving", "revision", revision, "target", target)
		if err := c.pad(ctx, target); err != nil {
			return fmt.Errorf("raising etcd's revision: %w", err)
		}
		revision = target
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.highest = revision
	h.rewound = make(chan struct{})
	return nil
}

func (c *Client) pad(ctx context.Context, target int64) error {
	writers, writing := errgroup.WithContext(ctx)
	for range paddingWriters {
		writers.Go(func() error {
			for {
				response, err := c.Put(writing, paddingKey, "")
				if err != nil {
					return fmt.Errorf("writing %s: %w", paddingKey, err)
				}
				if response.Header.Revision >= target {
					return nil
				}
			}
		})
	}
	if err := writers.Wait(); err != nil {
		return err
	}
	// It ends the watches of other servers on this etcd, which may have missed the dip.
	if _, err := c.Compact(ctx, target); err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
		return fmt.Errorf("compacting: %w", err)
	}
	return nil
}

// Follow keeps the history until the context ends, or returns ErrRewound. etcd announces no restore:
// its client resumes a watch at a future revision and stays silent. So an idle server has to ask.
func (c *Client) Follow(ctx context.Context) error {
	saved, rewound := c.history.state()
	save := func() {
		saved, _ = c.history.state()
		if err := c.history.file.Save(saved); err != nil {
			c.history.log.Warn("cannot save etcd's revision", "error", err)
		}
	}
	save()
	defer save()
	checks := time.NewTicker(checkInterval)
	saves := time.NewTicker(saveInterval)
	defer checks.Stop()
	defer saves.Stop()
	if c.Embedded {
		checks.Stop()
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-rewound:
			return ErrRewound
		case <-checks.C:
			// intercept judges the answer, and /readyz reports the lack of one.
			_, _ = c.Revision(ctx)
		case <-saves.C:
			if highest, _ := c.history.state(); highest != saved {
				save()
			}
		}
	}
}
