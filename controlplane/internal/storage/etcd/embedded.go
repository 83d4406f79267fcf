// Package etcd runs the embedded store, connects to it or to an external one, and keeps its revisions rising.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"berth/controlplane/internal/storage/datadir"
)

const (
	memberName = "berth"
	// peerURL only names the one member. Nothing listens on it, and nothing dials it.
	peerURL = "http://localhost:2380"
	// embeddedSlack is for the pages that commits have left and not yet reused, which with large objects outweigh a small quota.
	embeddedSlack = 64 << 20
)

// Embedded is an etcd of one member in this process. It listens on a socket in its private folder, and on no port.
type Embedded struct {
	Endpoints Endpoints
	server    *embed.Etcd
	folder    *os.File
	logLevel  zap.AtomicLevel
}

// StartEmbedded returns when the store is ready. It is full when it holds quota bytes.
func StartEmbedded(ctx context.Context, dir string, quota int64) (*Embedded, error) {
	if err := datadir.MakePrivate(dir); err != nil {
		return nil, err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("opening etcd's folder: %w", err)
	}
	// A socket's path has at most 107 bytes, and the folder's may be longer.
	socket := url.URL{Scheme: "unix", Path: fmt.Sprintf("/proc/self/fd/%d/etcd.sock", folder.Fd())}
	e := &Embedded{Endpoints: Endpoints{URLs: []string{socket.String()}}, folder: folder, logLevel: zap.NewAtomicLevelAt(zap.ErrorLevel)}
	_, err = os.Stat(filepath.Join(dir, "member"))
	isNew := err != nil
	if isNew {
		// Until its first commit, a new store calls it an error that it cannot tell its version.
		e.logLevel.SetLevel(zap.PanicLevel)
	}
	e.server, err = embed.StartEtcd(embeddedConfig(dir, socket, quota, e.logLevel))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting etcd in %s: %w", dir, err), folder.Close())
	}
	if isNew {
		electing, elected := context.WithCancel(ctx)
		defer elected()
		go campaign(electing, e.server.Server)
	}
	select {
	case <-e.server.Server.ReadyNotify():
		e.server.Server.Backend().ForceCommit()
		e.logLevel.SetLevel(zap.ErrorLevel)
		e.Endpoints.embedded = newInProcess(e.server.Server)
		return e, nil
	case <-e.server.Server.StopNotify():
		err = errors.New("etcd stopped while it started")
	case <-ctx.Done():
		err = ctx.Err()
	}
	e.logLevel.SetLevel(zap.PanicLevel)
	// Close would wait for listeners that only start once the member is ready.
	e.server.Server.Stop()
	return nil, errors.Join(err, folder.Close())
}

func embeddedConfig(dir string, socket url.URL, quota int64, logLevel zap.AtomicLevel) *embed.Config {
	config := embed.NewConfig()
	config.Name = memberName
	config.Dir = dir
	config.InitialCluster = memberName + "=" + peerURL
	config.ListenPeerUrls = nil
	config.ListenClientUrls = []url.URL{socket}
	config.AdvertiseClientUrls = []url.URL{socket}
	config.EnableGRPCGateway = false
	// A lone member still waits for an election when it starts again.
	config.TickMs = 100
	config.ElectionMs = 500
	// No follower needs the raft log, which is kept in memory.
	config.SnapshotCount = 1000
	config.SnapshotCatchUpEntries = 1
	// A write is durable once it is in the log. Each commit to the database file costs two more flushes, for which writes wait.
	config.BackendBatchInterval = time.Minute
	config.BackendBatchLimit = 200
	config.QuotaBackendBytes = quota/fullPercent*100 + embeddedSlack
	// It moves the bookmarks of a kind that nobody writes.
	config.WatchProgressNotifyInterval = 30 * time.Second
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(zapcore.NewCore(encoder, os.Stderr, logLevel)).Named("etcd"))
	return config
}

// Wait returns when the context ends, or with an error if the store stops before that.
func (e *Embedded) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-e.server.Server.StopNotify():
		return errors.New("the embedded etcd has stopped; see its log above")
	}
}

// Close stops the store.
func (e *Embedded) Close() error {
	// etcd logs each listener that it closes as an error.
	e.logLevel.SetLevel(zap.PanicLevel)
	e.Endpoints.embedded.close()
	e.server.Close()
	if err := e.folder.Close(); err != nil {
		return fmt.Errorf("closing etcd's folder: %w", err)
	}
	return nil
}
