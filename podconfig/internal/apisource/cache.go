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

// apiCache writes in a goroutine of its own, so that no pod waits for the disk.
type apiCache struct {
	file    statefile.File[cached]
	log     *slog.Logger
	unsaved mailbox.Box[cached]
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
	failures := 0
	// The last contents are still written when ctx has ended, unless writing fails.
	for ctx.Err() == nil || (len(c.unsaved) > 0 && failures == 0) {
		select {
		case <-ctx.Done():
		case contents := <-c.unsaved:
			if reflect.DeepEqual(contents, saved) {
				continue
			}
			began := time.Now()
			err := c.file.SaveDurably(contents)
			if err == nil {
				saved = contents
				failures = 0
				// The file holds all pods, so in a burst of changes one write must stand for many.
				_ = backoff.Wait(ctx, min(10*time.Since(began), time.Second))
				continue
			}
			failures++
			if failures == 1 {
				c.log.Warn("cannot cache the pods, so a restart without the API server would go by older ones", "error", err)
			}
			c.unsaved.Offer(contents)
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
		ref := podspec.Ref{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
		restored := &dependency[*desired.Object]{known: true}
		s.objects[ref] = restored
		if !o.Missing {
			restored.value = desired.NewObject(ref, o.Data, o.Binary)
		}
	}
	for _, t := range stored.Tokens {
		s.tokens[tokenKey{t.Pod, podspec.TokenKind{Audience: t.Audience, Seconds: t.Seconds}}] = &dependency[string]{value: t.Token, known: true}
	}
}

// cacheContents are in a fixed order, so that unchanged ones are not written again.
func (s *Source) cacheContents(pods []desired.Pod) cached {
	contents := cached{Node: s.node}
	for _, pod := range pods {
		contents.Pods = append(contents.Pods, pod.Pod)
	}
	for ref, fetched := range s.objects {
		object := cachedObject{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Missing: fetched.value == nil}
		if !object.Missing {
			object.Data = fetched.value.Data
			object.Binary = fetched.value.Binary
		}
		if fetched.known {
			contents.Objects = append(contents.Objects, object)
		}
	}
	for key, fetched := range s.tokens {
		if fetched.known {
			contents.Tokens = append(contents.Tokens, cachedToken{key.Pod, key.Kind.Audience, key.Kind.Seconds, fetched.value})
		}
	}
	slices.SortFunc(contents.Objects, func(a, b cachedObject) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	slices.SortFunc(contents.Tokens, func(a, b cachedToken) int { return cmp.Compare(a.Token, b.Token) })
	return contents
}
