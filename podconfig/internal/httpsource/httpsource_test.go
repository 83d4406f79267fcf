package httpsource

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"berth/podconfig/internal/lastgood"
	"berth/podconfig/internal/sourcetest"
)

func sourceFor(t *testing.T, url string, header http.Header) *Source {
	t.Helper()
	options := lastgood.Options{NodeName: "node", StateDir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}
	source, err := New(url, header, time.Hour, options, nil)
	sourcetest.Must(t, err)
	return source
}

func TestAnUnchangedBodyIsNotFetchedAgain(t *testing.T) {
	var version, sent atomic.Int32
	source := sourceFor(t, sourcetest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		etag := fmt.Sprintf(`"%d"`, version.Load())
		if r.Header.Get("If-None-Match") == etag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		sent.Add(1)
		w.Header().Set("ETag", etag)
		sourcetest.Answer(http.StatusOK, etag)(w, r)
	}), nil)
	for _, current := range []int32{1, 1, 2, 2} {
		version.Store(current)
		sourcetest.Must(t, source.fetch(t.Context()))
		if string(source.body) != fmt.Sprintf(`"%d"`, current) || sent.Load() != current {
			t.Errorf("version %d: body %s, sent %d times", current, source.body, sent.Load())
		}
	}
}

func TestCredentialsStayWithTheirServer(t *testing.T) {
	other := sourcetest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if seen := fmt.Sprint(r.Header); strings.Contains(seen, "s3cret") || r.Header.Get("Authorization") != "" {
			t.Errorf("the other server got %s", seen)
		}
		if r.URL.Path != "/last" {
			http.Redirect(w, r, "/last", http.StatusFound)
			return
		}
		sourcetest.Answer(http.StatusOK, "pods")(w, r)
	})
	own := sourcetest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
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
	secure := httptest.NewTLSServer(http.RedirectHandler(sourcetest.Serve(t, sourcetest.Answer(http.StatusOK, "pods")), http.StatusFound))
	defer secure.Close()
	source := sourceFor(t, secure.URL, nil)
	source.client.Transport = secure.Client().Transport
	if err := source.fetch(t.Context()); err == nil || !strings.Contains(err.Error(), "plain HTTP") {
		t.Errorf("fetch = %v", err)
	}
}

func TestAHungServerMeetsTheTimeLimit(t *testing.T) {
	source := sourceFor(t, sourcetest.Serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), nil)
	if source.client.Timeout != fetchTimeout {
		t.Errorf("the client's time limit is %v", source.client.Timeout)
	}
	source.client.Timeout = 20 * time.Millisecond
	if err := source.fetch(t.Context()); err == nil || !strings.Contains(err.Error(), "time limit") {
		t.Errorf("fetch = %v", err)
	}
}
