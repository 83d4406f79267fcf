package api

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/raft/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"berth/test/framework/host"
)

// electingEtcd stands before a real etcd. It passes every call on, but answers the first attempts of each read and write
// as etcd does when its leader changes.
type electingEtcd struct {
	etcd http.Handler

	mutex    sync.Mutex
	attempts map[string]int
	// spoilt names the method of each call whose answer was replaced.
	spoilt []string
}

func startElectingEtcd(h *host.Host) (electing *electingEtcd, address string) {
	target, err := url.Parse(host.EtcdURL)
	h.Must(err)
	var grpc http.Protocols
	grpc.SetUnencryptedHTTP2(true)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorLog = &http.Transport{Protocols: &grpc}, log.New(io.Discard, "", 0)
	electing = &electingEtcd{etcd: proxy, attempts: map[string]int{}}
	server := httptest.NewUnstartedServer(electing)
	server.Config.Protocols = &grpc
	server.Start()
	h.T.Cleanup(server.Close)
	return electing, server.URL
}

func (e *electingEtcd) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if path.Dir(r.URL.Path) != "/etcdserverpb.KV" {
		e.etcd.ServeHTTP(w, r)
		return
	}
	// A body that is cut short fails at etcd.
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	failure := e.failureOf(path.Base(r.URL.Path), string(body))
	if failure == nil {
		e.etcd.ServeHTTP(w, r)
		return
	}
	e.etcd.ServeHTTP(httptest.NewRecorder(), r)
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", strconv.Itoa(int(failure.Code())))
	w.Header().Set("Grpc-Message", failure.Message())
}

func (e *electingEtcd) failureOf(method, body string) (failure *status.Status) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.attempts[method+body]++
	switch attempt := e.attempts[method+body]; {
	case method == "RangeStream":
		// It is the caches', which list again by themselves.
		return nil
	case attempt == 1:
		failure = status.Convert(rpctypes.ErrGRPCLeaderChanged)
	case attempt == 2 && method != "Range":
		failure = status.New(codes.Unknown, raft.ErrProposalDropped.Error())
	default:
		return nil
	}
	e.spoilt = append(e.spoilt, method)
	return failure
}

// takeSpoilt also makes every call new again.
func (e *electingEtcd) takeSpoilt() string {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	spoilt := strings.Join(e.spoilt, " ")
	e.attempts, e.spoilt = map[string]int{}, nil
	return spoilt
}

func TestAServerStartsWhileEtcdElectsALeader(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		etcd := h.StartEtcd()
		electing, address := startElectingEtcd(h)
		c := start(h, "--etcd-servers="+address)
		c.etcd = etcd
		h.Contains(c.Kubectl("get", "namespaces"), "default", "kube-system")

		// The start after a restore also raises the revision.
		file := h.Dir + "/snapshot.db"
		c.Command("snapshot", "save", file)
		_, err := c.store().Put(c.ctx, "/later", "")
		h.Must(err)
		h.Contains(c.Kubectl("get", "--raw", "/readyz"), "ok")
		c.Restart(func() {
			h.Contains(electing.takeSpoilt(), "Range", "Txn", "Put")
			c.restoreEtcd(file, 0)
		})
		h.Contains(electing.takeSpoilt(), "Compact")
	})
}
