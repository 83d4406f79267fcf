package apiclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"berth/internal/trust"
)

const (
	// slowAnswer is how long a call may wait before its server is checked.
	slowAnswer = 2 * time.Second
	// probeTimeout is longer than a server waits for etcd before it says that it is not ready.
	probeTimeout = 2500 * time.Millisecond
	// checkPause keeps the calls that fail in an outage from turning into as many checks.
	checkPause = 500 * time.Millisecond
)

// choice is the server in use. It outlasts a Reload, as the watches from before do.
type choice struct {
	// first is the kubeconfig's server.
	first string

	mu    sync.Mutex
	route *route
	// checked is closed when the last check has ended, and nextCheck is the earliest time for another.
	checked   chan struct{}
	nextCheck time.Time
}

func newChoice(first string) *choice {
	c := &choice{first: first, route: newRoute(first), checked: make(chan struct{})}
	close(c.checked)
	return c
}

func (c *choice) current() *route {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.route
}

func (c *choice) moveTo(host string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.route.end()
	c.route = newRoute(host)
}

// failover sends every call to one server, until that is not ready and another is.
type failover struct {
	*choice
	servers   *servers
	transport *http.Transport
}

// RoundTrip repeats a read on the next server. A write may have taken effect, so its caller decides.
func (f *failover) RoundTrip(request *http.Request) (*http.Response, error) {
	via := f.current()
	response, err := f.send(request, via)
	if errors.Is(request.Context().Err(), context.Canceled) || err == nil && response.StatusCode < http.StatusInternalServerError {
		return response, err
	}
	checked := f.suspect(via)
	if err == nil || request.Method != http.MethodGet {
		return response, err
	}
	select {
	case <-checked:
	case <-request.Context().Done():
	}
	if next := f.current(); next != via {
		return f.send(request, next)
	}
	return nil, err
}

func (f *failover) send(request *http.Request, via *route) (*http.Response, error) {
	routed := request.WithContext(context.WithValue(request.Context(), routeOfCall{}, via))
	address := *request.URL
	address.Host = via.host
	routed.URL, routed.Host = &address, ""
	defer f.suspectWhileWaiting(via)()
	response, err := f.transport.RoundTrip(routed)
	if err == nil {
		f.servers.hear(response.Header.Get(trust.ServersHeader))
	}
	return response, err //nolint:wrapcheck // http.Client adds the method and the URL.
}

// suspectWhileWaiting checks more than once, as no other server may be ready the first time.
func (f *failover) suspectWhileWaiting(via *route) (stop func()) {
	answered := make(chan struct{})
	slow := time.AfterFunc(slowAnswer, func() {
		for again := time.Tick(slowAnswer); ; {
			f.suspect(via)
			select {
			case <-again:
			case <-answered:
				return
			}
		}
	})
	return func() {
		slow.Stop()
		close(answered)
	}
}

func (f *failover) hosts() []string {
	return slices.Compact(slices.Sorted(slices.Values(append(f.servers.hosts(), f.first))))
}

// suspect has a server checked, unless that is under way. The channel is closed when it is over.
func (f *failover) suspect(via *route) <-chan struct{} {
	others := slices.DeleteFunc(f.hosts(), func(host string) bool { return host == via.host })
	loopback, mayBeLocal := f.loopback(via)
	f.mu.Lock()
	defer f.mu.Unlock()
	select {
	case <-f.checked:
		if f.route == via && (len(others) > 0 || mayBeLocal) && time.Now().After(f.nextCheck) {
			f.checked = make(chan struct{})
			go func() {
				defer f.endCheck()
				if mayBeLocal {
					f.checkLoopback(via, loopback)
				} else {
					f.check(via, others)
				}
			}()
		}
	default:
	}
	return f.checked
}

func (f *failover) check(via *route, others []string) {
	if cause := f.probe(via.host); cause != nil {
		if host, found := f.firstReady(others); found {
			f.move(via, host, cause)
		}
	}
}

func (f *failover) move(from *route, to string, cause error) {
	f.servers.noteMove(from.host, to, cause)
	f.moveTo(to)
}

func (f *failover) endCheck() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.nextCheck = time.Now().Add(checkPause)
	close(f.checked)
}

// firstReady goes by who answers first, which is also likely to be the least busy.
func (f *failover) firstReady(hosts []string) (host string, found bool) {
	answers := make(chan string, len(hosts))
	for _, host := range hosts {
		go func() {
			if f.probe(host) != nil {
				host = ""
			}
			answers <- host
		}()
	}
	for range hosts {
		if host := <-answers; host != "" {
			return host, true
		}
	}
	return "", false
}

// probe has a connection of its own, which it does not keep.
func (f *failover) probe(host string) error {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+host+"/readyz", nil)
	if err != nil {
		return fmt.Errorf("making the probe: %w", err)
	}
	once := f.transport.Clone()
	once.DisableKeepAlives = true
	response, err := once.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("asking for /readyz: %w", err)
	}
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("/readyz answers %s", response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

// ChooseServer probes all of several servers at once, moves to a ready one if need be, and says what is wrong with the others.
func (c *Client) ChooseServer() (unready []error) {
	conn, err := c.connect()
	if err != nil {
		return []error{err}
	}
	if loopback, mayBeLocal := conn.failover.loopback(conn.failover.current()); mayBeLocal {
		conn.failover.checkLoopback(conn.failover.current(), loopback)
	}
	hosts := conn.failover.hosts()
	if len(hosts) == 1 {
		return nil
	}
	faults := make([]error, len(hosts))
	var probes sync.WaitGroup
	for i, host := range hosts {
		probes.Go(func() {
			if err := conn.failover.probe(host); err != nil {
				faults[i] = fmt.Errorf("%s: %w", host, err)
			}
		})
	}
	probes.Wait()
	if ready := slices.Index(faults, nil); ready >= 0 && faults[slices.Index(hosts, conn.failover.first)] != nil {
		conn.failover.moveTo(hosts[ready])
	}
	return slices.DeleteFunc(faults, func(err error) bool { return err == nil })
}
