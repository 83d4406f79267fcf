package apisource

import (
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/internal/statefile"
)

// storedCache is the stored format of cached.
type storedCache struct {
	Node    string                         `json:"node"`
	Pods    []statefile.Part[*v1.Pod]      `json:"pods"`
	Objects []statefile.Part[cachedObject] `json:"objects,omitempty"`
	Tokens  []cachedToken                  `json:"tokens,omitempty"`
	Claims  []cachedClaim                  `json:"claims,omitempty"`
}

// partKey identifies the contents of a pod, or of an object, which may be missing.
type partKey struct {
	object   podspec.Ref
	revision desired.Revision
}

func (c *apiCache) read() (cached, error) {
	stored, _, err := c.file.Load()
	if err != nil {
		return cached{}, err
	}
	contents := cached{Node: stored.Node, Tokens: stored.Tokens, Claims: stored.Claims}
	for _, part := range stored.Pods {
		pod, err := statefile.Load(c.parts, part)
		if err != nil {
			return cached{}, err
		}
		if pod != nil {
			contents.Pods = append(contents.Pods, desired.NewPod(pod))
		}
	}
	for _, part := range stored.Objects {
		object, err := statefile.Load(c.parts, part)
		if err != nil {
			return cached{}, err
		}
		contents.Objects = append(contents.Objects, object)
	}
	return contents, nil
}

func (c *apiCache) write(contents cached) error {
	stored := storedCache{Node: contents.Node, Tokens: contents.Tokens, Claims: contents.Claims}
	for _, pod := range contents.Pods {
		part, err := statefile.Store(c.parts, partKey{revision: pod.Revision()}, pod.Pod)
		if err != nil {
			return err
		}
		stored.Pods = append(stored.Pods, part)
	}
	for _, object := range contents.Objects {
		part, err := statefile.Store(c.parts, partKey{object.ref(), object.revision}, object)
		if err != nil {
			return err
		}
		stored.Objects = append(stored.Objects, part)
	}
	if err := c.parts.Flush(); err != nil {
		return err
	}
	if err := c.file.SaveDurably(stored); err != nil {
		return err
	}
	c.parts.Prune()
	return nil
}
