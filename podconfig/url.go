package podconfig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"berth/internal/agent/desired"
	"berth/internal/agent/manifest"
	"berth/internal/agent/watchdog"
	"berth/internal/backoff"
)

const (
	fetchTimeout = 10 * time.Second
	maxRedirects = 10
	// bodyName is the one "file" of the URL source.
	bodyName = "body"
)

// urlSource polls an HTTP URL.
type urlSource struct {
	url      *url.URL
	header   http.Header
	interval time.Duration
	client   *http.Client
	ledger   *ledger
	loops    *watchdog.Loops

	// etag and body are those of the last answer with content.
	etag string
	body []byte
}

func newURLSource(options Options) (*urlSource, error) {
	parsed, err := url.Parse(options.URL)
	if err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return nil, errors.New("the manifest URL is not valid; write it as https://HOST/PATH")
	}
	// Passwords and signed queries stay out of logs and reports.
	public := url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}
	s := &urlSource{
		url: parsed, header: options.URLHeader, interval: options.PollInterval, loops: options.Loops,
		ledger: openLedger(options, desired.SourceHTTP, public.String()),
	}
	s.client = &http.Client{Timeout: fetchTimeout, CheckRedirect: s.checkRedirect}
	return s, nil
}

// checkRedirect keeps the user's headers, which often hold a token, from other servers.
func (s *urlSource) checkRedirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) >= maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	if s.url.Scheme == "https" && next.URL.Scheme != "https" {
		return errors.New("refusing a redirect from HTTPS to plain HTTP")
	}
	if next.URL.Host != s.url.Host {
		next.Header.Del("Referer")
		for name := range s.header {
			next.Header.Del(name)
		}
	}
	return nil
}

func (s *urlSource) run(ctx context.Context, publish func(view)) {
	loop := s.loops.Add("manifest URL", fetchTimeout)
	defer loop.Leave()
	retry, failures := backoff.Policy{Start: time.Second, Max: s.interval}, 0
	for {
		err := s.fetch(ctx)
		if ctx.Err() != nil {
			return
		}
		wait := s.interval
		if err != nil {
			s.ledger.fail(fmt.Errorf("%s: %w", s.ledger.location, err))
			failures++
			wait = retry.Delay(failures)
		} else {
			s.ledger.record([]reading{{name: bodyName, path: s.ledger.location, data: s.body}}, time.Now())
			// The body is all there is to this source, so its error is the source's.
			s.ledger.err = s.ledger.entries[bodyName].err
			failures = 0
		}
		s.ledger.commit(publish)
		if loop.Wait(ctx, nil, wait) != nil {
			return
		}
	}
}

// fetch brings s.body up to date.
func (s *urlSource) fetch(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url.String(), nil)
	if err != nil {
		return withoutURL(err)
	}
	if s.header != nil {
		request.Header, request.Host = s.header.Clone(), s.header.Get("Host")
	}
	if s.etag != "" {
		request.Header.Set("If-None-Match", s.etag)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNotModified && s.etag != "" {
		return nil
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %s", response.Status)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, manifest.MaxBytes+1))
	if err != nil {
		return fmt.Errorf("reading the body: %w", withoutURL(err))
	}
	if len(body) > manifest.MaxBytes {
		return manifest.ErrTooLarge
	}
	s.etag, s.body = response.Header.Get("ETag"), body
	return nil
}

func withoutURL(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no full answer within the time limit of %s", fetchTimeout)
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	return err
}
