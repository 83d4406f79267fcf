package podconfig

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"berth/internal/agent/manifest"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answer(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		// The client may hang up first.
		_, _ = io.WriteString(w, body)
	}
}

func sourceFor(t *testing.T, url string, header http.Header) *urlSource {
	t.Helper()
	options := testOptions(t)
	options.URL, options.URLHeader = url, header
	source, err := newURLSource(options)
	must(t, err)
	return source
}

func TestAFailingURLKeepsItsLastGoodPodsAcrossRestarts(t *testing.T) {
	for want, bad := range map[string]http.HandlerFunc{
		"answered 404":      answer(http.StatusNotFound, podText("a", "new")),
		"answered 204":      answer(http.StatusNoContent, ""),
		"answered 304":      answer(http.StatusNotModified, ""),
		"is empty":          answer(http.StatusOK, ""),
		"line 1: expected":  answer(http.StatusOK, "<html></html>"),
		"limit of 4 MiB":    answer(http.StatusOK, podText("a", "new")+strings.Repeat("#", manifest.MaxBytes)),
		"than 10 redirects": http.RedirectHandler("/?token=s3cret", http.StatusFound).ServeHTTP,
		"unexpected EOF": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "9999")
			answer(http.StatusOK, podText("a", "new"))(w, r)
		},
	} {
		t.Run(want, func(t *testing.T) {
			var broken atomic.Bool
			options := testOptions(t)
			options.PollInterval = 10 * time.Millisecond
			options.URL = strings.Replace(serve(t, func(w http.ResponseWriter, r *http.Request) {
				map[bool]http.HandlerFunc{false: answer(http.StatusOK, podText("a", "old")), true: bad}[broken.Load()](w, r)
			}), "//", "//user:s3cret@", 1) + "/pods?token=s3cret"
			sources := start(t, options)
			sources.await("old", "")
			broken.Store(true)
			sources.await("old", want)
			sources.stop()
			sources = start(t, options)
			sources.await("old", want)
			if reports := fmt.Sprint(sources.Reports()); strings.Contains(reports, "s3cret") {
				t.Errorf("reports = %s", reports)
			}
			broken.Store(false)
			sources.await("old", "")
		})
	}
}

func TestAListWithoutItemsRemovesTheURLsPods(t *testing.T) {
	options := testOptions(t)
	for _, step := range [][2]string{{podText("a", "old"), "old"}, {"{apiVersion: v1, kind: List, items: []}", ""}} {
		options.URL = serve(t, answer(http.StatusOK, step[0]))
		sources := start(t, options)
		sources.await(step[1], "")
		sources.stop()
	}
}

func TestAnUnchangedBodyIsNotFetchedAgain(t *testing.T) {
	var version, sent atomic.Int32
	source := sourceFor(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		etag := fmt.Sprintf(`"%d"`, version.Load())
		if r.Header.Get("If-None-Match") == etag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		sent.Add(1)
		w.Header().Set("ETag", etag)
		answer(http.StatusOK, etag)(w, r)
	}), nil)
	for _, current := range []int32{1, 1, 2, 2} {
		version.Store(current)
		must(t, source.fetch(t.Context()))
		if string(source.body) != fmt.Sprintf(`"%d"`, current) || sent.Load() != current {
			t.Errorf("version %d: body %s, sent %d times", current, source.body, sent.Load())
		}
	}
}

func TestCredentialsStayWithTheirServer(t *testing.T) {
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if seen := fmt.Sprint(r.Header); strings.Contains(seen, "s3cret") || r.Header.Get("Authorization") != "" {
			t.Errorf("the other server got %s", seen)
		}
		if r.URL.Path != "/last" {
			http.Redirect(w, r, "/last", http.StatusFound)
			return
		}
		answer(http.StatusOK, "pods")(w, r)
	})
	own := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Token") != "s3cret" || r.Header.Get("Authorization") != "Bearer s3cret" {
			t.Errorf("%s got only %v", r.URL.Path, r.Header)
		}
		http.Redirect(w, r, map[string]string{"/": "/moved?token=s3cret", "/moved": other}[r.URL.Path], http.StatusFound)
	})
	source := sourceFor(t, own+"/?token=s3cret", http.Header{"X-Token": {"s3cret"}, "Authorization": {"Bearer s3cret"}})
	if err := source.fetch(t.Context()); err != nil || string(source.body) != "pods" {
		t.Errorf("fetch = %v, body %q", err, source.body)
	}
}

func TestHTTPSIsNotLeftForPlainHTTP(t *testing.T) {
	secure := httptest.NewTLSServer(http.RedirectHandler(serve(t, answer(http.StatusOK, "pods")), http.StatusFound))
	defer secure.Close()
	source := sourceFor(t, secure.URL, nil)
	source.client.Transport = secure.Client().Transport
	if err := source.fetch(t.Context()); err == nil || !strings.Contains(err.Error(), "plain HTTP") {
		t.Errorf("fetch = %v", err)
	}
}

func TestAHungServerMeetsTheTimeLimit(t *testing.T) {
	source := sourceFor(t, serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), nil)
	if source.client.Timeout != fetchTimeout {
		t.Errorf("the client's time limit is %v", source.client.Timeout)
	}
	source.client.Timeout = 20 * time.Millisecond
	if err := source.fetch(t.Context()); err == nil || !strings.Contains(err.Error(), "time limit") {
		t.Errorf("fetch = %v", err)
	}
}

func TestABadURLIsRefusedWithoutQuotingIt(t *testing.T) {
	for _, url := range []string{"pods.test/s3cret", "ftp://pods.test/s3cret", "http:///s3cret", "http://user:s3cret@[/"} {
		options := testOptions(t)
		options.URL = url
		if _, err := New(options); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: New = %v", url, err)
		}
	}
}
