package apisource

import (
	"context"
	"fmt"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/internal/backoff"
)

// dependency is an object, a claim or a token, which is fetched for as long as a pod needs it. The source's mutex guards it.
type dependency[T any] struct {
	value T
	// known means that the value has come, from the API server or the cache. tried means that this run has asked for it.
	known, tried bool
	err          error
	stop         context.CancelFunc
}

// pending reports whether a pod must wait for the value, and why. While the API server answers, a cached value is not good enough.
func (d *dependency[T]) pending(what string, online bool) (reason string, pending bool) {
	switch {
	case d != nil && d.known && (d.tried || !online):
		return "", false
	case d != nil && d.err != nil:
		return fmt.Sprintf("waiting for %s from the API server: %v", what, d.err), true
	}
	return fmt.Sprintf("waiting for %s from the API server", what), true
}

// keepFetching runs fetch for each wanted key, and forgets the others.
func keepFetching[K comparable, T any](ctx context.Context, s *Source, dependencies map[K]*dependency[T], wanted map[K]*v1.Pod, fetch func(context.Context, K, *v1.Pod, *dependency[T])) {
	for key, unused := range dependencies {
		if wanted[key] == nil {
			delete(dependencies, key)
			if unused.stop != nil {
				unused.stop()
			}
		}
	}
	for key, user := range wanted {
		if dependencies[key] == nil {
			dependencies[key] = &dependency[T]{}
		}
		if target := dependencies[key]; target.stop == nil {
			ctx, stop := context.WithCancel(ctx)
			target.stop = stop
			s.running.Go(func() { fetch(ctx, key, user, target) })
		}
	}
}

func (s *Source) syncDependencies(ctx context.Context) {
	objects := map[podspec.Ref]*v1.Pod{}
	tokens := map[tokenKey]*v1.Pod{}
	claims := map[claimKey]*v1.Pod{}
	for uid, p := range s.pods {
		for _, name := range p.claims {
			claims[claimKey{uid, name}] = p.pod.Pod
		}
		for ref := range p.needs.Objects {
			objects[ref] = p.pod.Pod
		}
		for kind := range p.needs.Tokens {
			tokens[tokenKey{uid, kind}] = p.pod.Pod
		}
	}
	keepFetching(ctx, s, s.objects, objects, s.watchObject)
	keepFetching(ctx, s, s.tokens, tokens, s.renewToken)
	keepFetching(ctx, s, s.claims, claims, s.fetchClaim)
}

func (s *Source) configFor(p *assignedPod) *desired.Config {
	config := desired.ConfigContents{Objects: map[podspec.Ref]*desired.Object{}, Tokens: map[podspec.TokenKind]string{}, Claims: map[string]*desired.Claim{}}
	var pending []string
	online := s.listed && s.err == nil
	for ref := range p.needs.Objects {
		if why, waits := s.objects[ref].pending(ref.String(), online); waits {
			pending = append(pending, why)
		} else if object := s.objects[ref].value; object != nil {
			config.Objects[ref] = object
		}
	}
	for kind := range p.needs.Tokens {
		fetched := s.tokens[tokenKey{p.pod.UID, kind}]
		if why, waits := fetched.pending("a token of service account "+p.pod.Spec.ServiceAccountName, online); waits {
			pending = append(pending, why)
		} else {
			config.Tokens[kind] = fetched.value
		}
	}
	for _, name := range p.claims {
		fetched := s.claims[claimKey{p.pod.UID, name}]
		if why, waits := fetched.pending("claim "+name, online); waits {
			pending = append(pending, why)
		} else {
			config.Claims[name] = fetched.value
		}
	}
	if len(pending) > 0 {
		config.State = desired.ConfigPending
		config.PendingReason = slices.Min(pending)
	}
	return desired.NewConfig(config)
}

func (s *Source) watchObject(ctx context.Context, ref podspec.Ref, _ *v1.Pod, target *dependency[*desired.Object]) {
	failed := func(err error) {
		s.change(func() {
			target.err = err
			target.tried = true
		})
	}
	set := func(object *desired.Object) {
		s.change(func() {
			// An unchanged object keeps its old copy, which the pods' configurations hold too.
			if target.value.Revision() != object.Revision() {
				target.value = object
			}
			target.known = true
			target.tried = true
			target.err = nil
		})
	}
	switch ref.Kind {
	case podspec.KindRuntimeClass:
		s.Client.RuntimeClasses().Follow(ctx, "metadata.name", ref.Name, objectObserver[*nodev1.RuntimeClass]{desired.FromRuntimeClass, set}, failed)
	case podspec.KindSecret:
		s.Client.Secrets(ref.Namespace).Follow(ctx, "metadata.name", ref.Name, objectObserver[*v1.Secret]{desired.FromSecret, set}, failed)
	default:
		s.Client.ConfigMaps(ref.Namespace).Follow(ctx, "metadata.name", ref.Name, objectObserver[*v1.ConfigMap]{desired.FromConfigMap, set}, failed)
	}
}

// objectObserver follows one name. It sets nil while nothing has that name.
type objectObserver[T apiclient.Object] struct {
	convert func(T) *desired.Object
	set     func(*desired.Object)
}

func (o objectObserver[T]) Changed(object T) { o.set(o.convert(object)) }

func (o objectObserver[T]) Deleted(T) { o.set(nil) }

func (o objectObserver[T]) Listed(objects []T) {
	if len(objects) == 0 {
		o.set(nil)
	} else {
		o.Changed(objects[0])
	}
}

type tokenKey struct {
	Pod  types.UID
	Kind podspec.TokenKind
}

// tokenRefresh is four fifths of the lifetime, as Kubernetes documents. It uses no date, as the two clocks may differ.
func tokenRefresh(grantedSeconds int64, maxAge time.Duration) time.Duration {
	return min(time.Duration(grantedSeconds)*time.Second/5*4, maxAge)
}

func (s *Source) renewToken(ctx context.Context, key tokenKey, pod *v1.Pod, target *dependency[string]) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: &key.Kind.Seconds,
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	if key.Kind.Audience != "" {
		request.Spec.Audiences = []string{key.Kind.Audience}
	}
	for failures := 0; ; {
		answer, err := s.Client.RequestToken(ctx, pod.Namespace, pod.Spec.ServiceAccountName, request)
		s.change(func() {
			target.tried = true
			target.err = err
			if err == nil {
				target.value = answer.Status.Token
				target.known = true
			}
		})
		failures++
		wait := apiclient.Retry(failures)
		if err == nil {
			// The answer's spec says how long a lifetime was granted.
			granted := min(key.Kind.Seconds, ptr.Deref(answer.Spec.ExpirationSeconds, key.Kind.Seconds))
			wait = tokenRefresh(granted, s.TokenMaxAge)
			failures = 0
		}
		if backoff.Wait(ctx, wait) != nil {
			return
		}
	}
}
