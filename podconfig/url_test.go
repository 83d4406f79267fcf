package podconfig

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"berth/internal/agent/manifest"
	"berth/podconfig/internal/sourcetest"
)

func TestAFailingURLKeepsItsLastGoodPodsAcrossRestarts(t *testing.T) {
	for want, bad := range map[string]http.HandlerFunc{
		"answered 404":      sourcetest.Answer(http.StatusNotFound, sourcetest.PodText("a", "new")),
		"answered 204":      sourcetest.Answer(http.StatusNoContent, ""),
		"answered 304":      sourcetest.Answer(http.StatusNotModified, ""),
		"is empty":          sourcetest.Answer(http.StatusOK, ""),
		"line 1: expected":  sourcetest.Answer(http.StatusOK, "<html></html>"),
		"limit of 4 MiB":    sourcetest.Answer(http.StatusOK, sourcetest.PodText("a", "new")+strings.Repeat("#", manifest.MaxBytes)),
		"than 10 redirects": http.RedirectHandler("/?token=s3cret", http.StatusFound).ServeHTTP,
		"unexpected EOF": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "9999")
			sourcetest.Answer(http.StatusOK, sourcetest.PodText("a", "new"))(w, r)
		},
	} {
		t.Run(want, func(t *testing.T) {
			var broken atomic.Bool
			options := testOptions(t)
			options.PollInterval = 10 * time.Millisecond
			options.URL = strings.Replace(sourcetest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
				map[bool]http.HandlerFunc{false: sourcetest.Answer(http.StatusOK, sourcetest.PodText("a", "old")), true: bad}[broken.Load()](w, r)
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
	for _, step := range [][2]string{{sourcetest.PodText("a", "old"), "old"}, {"{apiVersion: v1, kind: List, items: []}", ""}} {
		options.URL = sourcetest.Serve(t, sourcetest.Answer(http.StatusOK, step[0]))
		sources := start(t, options)
		sources.await(step[1], "")
		sources.stop()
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
