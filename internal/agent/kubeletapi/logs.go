package kubeletapi

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
	"berth/runtime"
)

type logQuery struct {
	runtime.LogRequest
	previous   bool
	limitBytes int64
}

func parseLogQuery(query url.Values, now time.Time) (logQuery, error) {
	var errs []error
	flag := func(key string) bool { return query.Has(key) && query.Get(key) != "false" && query.Get(key) != "0" }
	number := func(key string) int64 {
		value, err := strconv.ParseInt(query.Get(key), 10, 64)
		if err != nil || value < 0 {
			errs = append(errs, fmt.Errorf("%s must be a whole number that is not negative", key))
		}
		return value
	}
	parsed := logQuery{
		LogRequest: runtime.LogRequest{Follow: flag("follow"), Timestamps: flag("timestamps")},
		previous:   flag("previous"),
		limitBytes: math.MaxInt64,
	}
	if query.Has("tailLines") {
		parsed.Tail = new(int(min(number("tailLines"), math.MaxInt32)))
	}
	if query.Has("limitBytes") {
		parsed.limitBytes = number("limitBytes")
	}
	if query.Has("sinceSeconds") {
		parsed.Since = now.Add(-podspec.Seconds(number("sinceSeconds")))
	} else if query.Has("sinceTime") {
		var err error
		parsed.Since, err = time.Parse(time.RFC3339, query.Get("sinceTime"))
		if err != nil {
			errs = append(errs, errors.New("sinceTime must be a time such as 2026-01-02T15:04:05Z"))
		}
	}
	if cmp.Or(query.Get("stream"), v1.LogStreamAll) != v1.LogStreamAll {
		errs = append(errs, errors.New("stream must be All, as Berth keeps a container's two outputs together"))
	}
	return parsed, errors.Join(errs...)
}

var errLimitReached = errors.New("limitBytes is reached")

// logWriter sends each piece at once.
type logWriter struct {
	http.ResponseWriter
	left int64
}

func (w *logWriter) Write(data []byte) (int, error) {
	n, err := w.ResponseWriter.Write(data[:min(int64(len(data)), w.left)])
	w.left -= int64(n)
	if err == nil {
		err = http.NewResponseController(w.ResponseWriter).Flush()
	}
	if err == nil && w.left == 0 {
		err = errLimitReached
	}
	return n, err
}

func (s Server) serveLogs(w http.ResponseWriter, r *http.Request, pod *v1.Pod) error {
	query, err := parseLogQuery(r.URL.Query(), time.Now())
	if err != nil {
		return err
	}
	id, err := s.Run(r.Context(), pod, r.PathValue("container"), query.previous)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	// A follower must hear that its request stands, even if the container is silent.
	out := &logWriter{w, query.limitBytes}
	_, err = out.Write(nil)
	if err == nil {
		err = s.Runtime.Logs(r.Context(), id, query.LogRequest, out)
	}
	if err != nil && out.left > 0 && r.Context().Err() == nil {
		s.Log.Warn("cannot read a container's log", "pod", pod.Namespace+"/"+pod.Name, "error", err)
		// Only a broken connection can still tell the caller that the log is incomplete.
		panic(http.ErrAbortHandler)
	}
	return nil
}
