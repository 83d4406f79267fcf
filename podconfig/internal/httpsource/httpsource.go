// Package httpsource polls a URL for manifests.
package httpsource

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
	"berth/podconfig/internal/lastgood"
	"berth/podconfig/internal/snapshot"
)

const (
	fetchTimeout = 10 * time.Second
	maxRedirects = 10
	// bodyName is the one "file" of the URL source.
	bodyName = "body"
)

// Source polls an HTTP URL.
type Source struct {
	Refreshes *snapshot.Refreshes

	url *url.URL
	// location is the URL without its secrets.
	location string
	header   http.Header
	interval time.Duration
	client   *http.Client
	lastGood *lastgood.Store
	loops    *watchdog.Loops

	// etag and body are those of the last answer with content.
	etag string
	body []byte
}

// New reads only the last good copy.
func New(address string, header http.Header, interval time.Duration, options lastgood.Options, loops *watchdog.Loops) (*Source, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return nil, errors.New("the manifest URL is not valid; write it as https://HOST/PATH")
	}
	// Passwords and signed queries stay out of logs and reports.
	public := url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}
	s := &Source{
		Refreshes: snapshot.NewRefreshes(),
		url:       parsed,
		header:    header,
		interval:  interval,
		loops:     loops,
		location:  public.String(),
		lastGood:  lastgood.Open(options, desired.SourceHTTP, public.String()),
	}
	s.client = &http.Client{Timeout: fetchTimeout, CheckRedirect: s.checkRedirect}
	return s, nil
}

// checkRedirect keeps the user's headers, which often hold a token, from other servers.
func (s *Source) checkRedirect(next *http.Request, earlier []*http.Request) error {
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

// Snapshot is for the time before Run.
func (s *Source) Snapshot() snapshot.Source { return s.lastGood.Snapshot() }

// Run publishes the outcome of each poll, until ctx ends.
func (s *Source) Run(ctx context.Context, publish func(snapshot.Source)) {
	loop := s.loops.Add("manifest URL", fetchTimeout)
	defer loop.Leave()
	retry := backoff.Policy{Start: time.Second, Max: s.interval}
	failures := 0
	for {
		published := s.Refreshes.Begin()
		err := s.fetch(ctx)
		if ctx.Err() != nil {
			return
		}
		wait := s.interval
		if err != nil {
			s.lastGood.Fail(fmt.Errorf("%s: %w", s.location, err))
			failures++
			wait = retry.Delay(failures)
		} else {
			s.lastGood.RecordOnly(lastgood.Reading{Name: bodyName, Path: s.location, Data: s.body}, time.Now())
			failures = 0
		}
		s.lastGood.Commit(publish)
		published()
		if loop.Wait(ctx, s.Refreshes.Wanted, wait) != nil {
			return
		}
	}
}

// fetch brings s.body up to date.
func (s *Source) fetch(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url.String(), nil)
	if err != nil {
		return withoutURL(err)
	}
	if s.header != nil {
		request.Header = s.header.Clone()
		request.Host = s.header.Get("Host")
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
	s.etag = response.Header.Get("ETag")
	s.body = body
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
