package apisource

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/internal/backoff"
	"berth/internal/mailbox"
	"berth/internal/statefile"
)

// cached is a stored format: all that the node needs to run its assigned pods without the API server.
type cached struct {
	Node    string         `json:"node"`
	Pods    []*v1.Pod      `json:"pods"`
	Objects []cachedObject `json:"objects,omitempty"`
	Tokens  []cachedToken  `json:"tokens,omitempty"`
}

type cachedObject struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Missing means that the API server has no such object, which lets a pod start for which it is optional.
	Missing bool              `json:"missing,omitempty"`
	Data    map[string][]byte `json:"data,omitempty"`
	Binary  map[string][]byte `json:"binary,omitempty"`
}

type cachedToken struct {
	Pod      types.UID `json:"pod"`
	Audience string    `json:"audience,omitempty"`
	Seconds  int64     `json:"seconds"`
	Token    string    `json:"token"`
}

func cacheFile(stateDir string) statefile.File[cached] {
	return statefile.File[cached]{Path: filepath.Join(stateDir, desired.SourceAPI+".json")}
}

// RemoveCache is for a node without an API server, or with the cache turned off.
func RemoveCache(stateDir string) error { return cacheFile(stateDir).Remove() }

// apiCache writes beside the source, so that no pod waits for the disk.
type apiCache struct {
	file   statefile.File[cached]
	log    *slog.Logger
	drafts mailbox.Box[cached]
}

func (c *apiCache) load(node string) cached {
	stored, _, err := c.file.Load()
	if err != nil {
		c.log.Warn("cannot read the cached pods; running pods stay until the API server is read", "error", err)
	}
	if stored.Node != node {
		return cached{}
	}
	return stored
}

func (c *apiCache) run(ctx context.Context) {
	var saved cached
	for failures := 0; ctx.Err() == nil || len(c.drafts) > 0 && failures == 0; {
		select {
		case <-ctx.Done():
		case draft := <-c.drafts:
			if reflect.DeepEqual(draft, saved) {
				continue
			}
			began := time.Now()
			err := c.file.SaveDurably(draft)
			if err == nil {
				saved, failures = draft, 0
				// The file holds all pods, so in a burst of changes one write must stand for many.
				_ = backoff.Wait(ctx, min(10*time.Since(began), time.Second))
				continue
			}
			if failures++; failures == 1 {
				c.log.Warn("cannot cache the pods, so a restart without the API server would go by older ones", "error", err)
			}
			c.drafts.Offer(draft)
			// The loop ends with ctx.
			_ = backoff.Wait(ctx, apiclient.Retry(failures))
		}
	}
}

func (s *Source) restore(stored cached) {
	for _, pod := range stored.Pods {
		if pod != nil {
			s.put(pod)
		}
	}
	for _, o := range stored.Objects {
		ref, restored := podspec.Ref{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}, &supply[*desired.Object]{known: true}
		if s.objects[ref] = restored; !o.Missing {
			restored.value = desired.NewObject(ref, o.Data, o.Binary)
		}
	}
	for _, t := range stored.Tokens {
		s.tokens[tokenKey{t.Pod, podspec.TokenKind{Audience: t.Audience, Seconds: t.Seconds}}] = &supply[string]{value: t.Token, known: true}
	}
}

// cacheContents are in a fixed order, so that unchanged ones are not written again.
func (s *Source) cacheContents(pods []desired.Pod) cached {
	draft := cached{Node: s.node}
	for _, pod := range pods {
		draft.Pods = append(draft.Pods, pod.Pod)
	}
	for ref, supplied := range s.objects {
		object := cachedObject{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Missing: supplied.value == nil}
		if !object.Missing {
			object.Data, object.Binary = supplied.value.Data, supplied.value.Binary
		}
		if supplied.known {
			draft.Objects = append(draft.Objects, object)
		}
	}
	for key, supplied := range s.tokens {
		if supplied.known {
			draft.Tokens = append(draft.Tokens, cachedToken{key.Pod, key.Kind.Audience, key.Kind.Seconds, supplied.value})
		}
	}
	slices.SortFunc(draft.Objects, func(a, b cachedObject) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	slices.SortFunc(draft.Tokens, func(a, b cachedToken) int { return cmp.Compare(a.Token, b.Token) })
	return draft
}
