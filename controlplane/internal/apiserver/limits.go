package apiserver

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"

	"berth/internal/api/stall"
	"berth/internal/yamltree"
)

// Limits on a request. docs/limits.md states them.
const (
	maxBodyBytes = 3 << 20
	maxValues    = 100_000
	maxItems     = 10_000
	// maxDefinitionValues is for a CustomResourceDefinition, whose schemas spell out every pod template in them.
	maxDefinitionValues = 400_000
	// maxCopyBytes is what the copy operations of one JSON patch may add.
	maxCopyBytes = 256 << 10

	// A body can take a hundred times its size to handle, so large ones take turns.
	largeBodyBytes = 64 << 10
	largeBodySeats = 2
	// maxHeldBytes is for the large bodies of one sort of caller together, most of which wait for a seat.
	maxHeldBytes = 48 << 20
)

// bodyLimits are shared by all requests.
type bodyLimits struct {
	seats chan struct{}
	// Administrators and nodes have budgets of their own, which a greedy client cannot use up.
	administrators, nodes, others *semaphore.Weighted
}

func newBodyLimits() *bodyLimits {
	budget := func() *semaphore.Weighted { return semaphore.NewWeighted(maxHeldBytes) }
	return &bodyLimits{seats: make(chan struct{}, largeBodySeats), administrators: budget(), nodes: budget(), others: budget()}
}

func (l *bodyLimits) budgetOf(r *http.Request) *semaphore.Weighted {
	// Authentication has set it.
	caller, _ := request.UserFrom(r.Context())
	switch groups := caller.GetGroups(); {
	case slices.Contains(groups, user.SystemPrivilegedGroup):
		return l.administrators
	case slices.Contains(groups, user.NodesGroup):
		return l.nodes
	}
	return l.others
}

// filter refuses what the library would decode at any cost: it limits only the size, and a small body can mean a huge object.
func (l *bodyLimits) filter(api http.Handler, serializer runtime.NegotiatedSerializer, scheme *runtime.Scheme) http.Handler {
	kinds := newWireKinds(scheme)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, _ := request.RequestInfoFrom(r.Context())
		if r.Method == http.MethodGet || !info.IsResourceRequest || isLongRunning(r, info) {
			api.ServeHTTP(w, r)
			return
		}
		refuse := func(err error) {
			responsewriters.ErrorNegotiated(err, serializer, schema.GroupVersion{Version: "v1"}, w, r)
		}
		if size := sizeAtMost(r); size > largeBodyBytes {
			held := l.budgetOf(r)
			if !held.TryAcquire(size) {
				refuse(tooManyLarge())
				return
			}
			defer held.Release(size)
		}
		// The body is read before the wait, so that a slow client holds no seat and a waiting one blocks no connection.
		body, err := readBody(r)
		if err != nil {
			refuse(err)
			return
		}
		mediaType := mediaTypeOf(r)
		if mayHaveAliases := isYAML(mediaType) && bytes.Contains(body, []byte("&")); mayHaveAliases || len(body) > largeBodyBytes {
			select {
			case l.seats <- struct{}{}:
				ctx, leave := stall.Notify(r.Context(), func() { <-l.seats })
				defer leave()
				r = r.WithContext(ctx)
				w = responsewriter.WrapForHTTP1Or2(seatedWriter{w, leave})
			case <-r.Context().Done():
				refuse(tooManyLarge())
				return
			}
		}
		if err := checkBody(body, mediaType, kinds, rulesFor(info, scheme)); err != nil {
			refuse(err)
			return
		}
		// The filters above still use the original.
		checked := *r
		checked.Body = io.NopCloser(bytes.NewReader(body))
		api.ServeHTTP(w, &checked)
	})
}

// seatedWriter leaves the seat before the answer, which blocks for as long as the client does not read.
type seatedWriter struct {
	http.ResponseWriter
	leave func()
}

func (w seatedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w seatedWriter) Write(answer []byte) (int, error) {
	w.leave()
	return w.ResponseWriter.Write(answer) //nolint:wrapcheck // It only passes the call on.
}

func sizeAtMost(r *http.Request) int64 {
	if r.ContentLength < 0 {
		return maxBodyBytes
	}
	return min(r.ContentLength, maxBodyBytes)
}

func tooManyLarge() error {
	return apierrors.NewTooManyRequests("too many large requests at once; try again", 1)
}

func readBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1))
	if err != nil {
		return nil, badBody(err)
	}
	if len(body) > maxBodyBytes {
		return nil, tooMuch(fmt.Errorf("larger than the limit of %d MiB; split it", maxBodyBytes>>20))
	}
	return body, nil
}

func tooMuch(cause error) error {
	return apierrors.NewRequestEntityTooLargeError("the body: " + cause.Error())
}

func badBody(cause error) error { return apierrors.NewBadRequest("the body: " + cause.Error()) }

func mediaTypeOf(r *http.Request) string {
	mediaType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

func isYAML(mediaType string) bool {
	return slices.Contains([]string{runtime.ContentTypeYAML, string(types.ApplyYAMLPatchType)}, mediaType)
}

// bodyRules are the limits that depend on the resource.
type bodyRules struct {
	values int
	// typed is false for a custom resource, in which the server parses no quantity.
	typed bool
}

func rulesFor(info *request.RequestInfo, scheme *runtime.Scheme) bodyRules {
	if info.APIGroup == apiextensionsv1.GroupName {
		return bodyRules{values: maxDefinitionValues, typed: true}
	}
	return bodyRules{values: maxValues, typed: scheme.IsGroupRegistered(info.APIGroup)}
}

// checkBody leaves it to the library to say what is wrong with JSON. Of broken YAML, its parser may read more than ours.
func checkBody(body []byte, mediaType string, kinds wireKinds, rules bodyRules) error {
	if len(body) == 0 {
		return nil
	}
	if mediaType == runtime.ContentTypeProtobuf {
		return kinds.check(body, rules.values)
	}
	parse := yamltree.ParseJSON
	if isYAML(mediaType) {
		parse = yamltree.ParseYAML
	}
	text, err := parse(body, yamltree.Limits{Values: rules.values, Bytes: maxBodyBytes, Items: maxItems})
	switch {
	case yamltree.IsPastLimit(err):
		return tooMuch(err)
	case err != nil && isYAML(mediaType):
		return badBody(err)
	case !rules.typed:
		return nil
	}
	for _, document := range text.Documents {
		if err := checkQuantities(document, mediaType == string(types.JSONPatchType)); err != nil {
			return badBody(err)
		}
	}
	return nil
}
