package apisource

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/internal/backoff"
	"berth/internal/mailbox"
	"berth/internal/statefile"
)

// cached is all that the node needs to run its assigned pods without the API server.
type cached struct {
	Node    string
	Pods    []desired.Pod
	Objects []cachedObject
	Tokens  []cachedToken
	Claims  []cachedClaim
}

type cachedObject struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Missing means that the API server has no such object, which lets a pod start for which it is optional.
	Missing bool              `json:"missing,omitempty"`
	Data    map[string][]byte `json:"data,omitempty"`
	Binary  map[string][]byte `json:"binary,omitempty"`

	revision desired.Revision
}

func (o cachedObject) ref() podspec.Ref {
	return podspec.Ref{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
}

type cachedToken struct {
	Pod      types.UID `json:"pod"`
	Audience string    `json:"audience,omitempty"`
	Seconds  int64     `json:"seconds"`
	Token    string    `json:"token"`
}

type cachedClaim struct {
	Pod   types.UID      `json:"pod"`
	Name  string         `json:"name"`
	Claim *desired.Claim `json:"claim"`
}

func cacheFile(stateDir string) statefile.File[storedCache] {
	return statefile.File[storedCache]{Path: filepath.Join(stateDir, desired.SourceAPI+".json"), Migrations: []statefile.Migration{statefile.Unchanged}}
}

// RemoveCache is for a node without an API server, or with the cache turned off.
func RemoveCache(stateDir string) error { return statefile.RemoveWithParts(cacheFile(stateDir).Path) }

// apiCache writes in a goroutine of its own, so that no pod waits for the disk.
type apiCache struct {
	file    statefile.File[storedCache]
	parts   *statefile.Parts[partKey]
	log     *slog.Logger
	unsaved mailbox.Box[cached]
}

func newAPICache(stateDir string, log *slog.Logger) *apiCache {
	file := cacheFile(stateDir)
	return &apiCache{file: file, parts: statefile.PartsOf[partKey](file.Path), log: log, unsaved: mailbox.New[cached]()}
}

func (c *apiCache) load(node string) cached {
	stored, err := c.read()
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
			err := c.write(contents)
			if err == nil {
				saved = contents
				failures = 0
				// The file lists all pods, so in a burst of changes one write must stand for many.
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
		s.put(pod.Pod)
	}
	for _, o := range stored.Objects {
		ref := o.ref()
		restored := &dependency[*desired.Object]{known: true}
		s.objects[ref] = restored
		if !o.Missing {
			restored.value = desired.NewObject(ref, o.Data, o.Binary)
		}
	}
	for _, c := range stored.Claims {
		if c.Claim != nil && c.Claim.Volume != nil && c.Claim.Volume.Spec.ClaimRef != nil {
			s.claims[claimKey{c.Pod, c.Name}] = &dependency[*desired.Claim]{value: c.Claim, known: true}
		}
	}
	for _, t := range stored.Tokens {
		s.tokens[tokenKey{t.Pod, podspec.TokenKind{Audience: t.Audience, Seconds: t.Seconds}}] = &dependency[string]{value: t.Token, known: true}
	}
}

// cacheContents are in a fixed order, so that unchanged ones are not written again.
func (s *Source) cacheContents(pods []desired.Pod) cached {
	contents := cached{Node: s.node, Pods: slices.Clone(pods)}
	for ref, fetched := range s.objects {
		object := cachedObject{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Missing: fetched.value == nil, revision: fetched.value.Revision()}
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
	for key, fetched := range s.claims {
		if fetched.known {
			contents.Claims = append(contents.Claims, cachedClaim{key.Pod, key.Name, fetched.value})
		}
	}
	slices.SortFunc(contents.Claims, func(a, b cachedClaim) int { return cmp.Or(cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Name, b.Name)) })
	slices.SortFunc(contents.Objects, func(a, b cachedObject) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	slices.SortFunc(contents.Tokens, func(a, b cachedToken) int { return cmp.Compare(a.Token, b.Token) })
	return contents
}
