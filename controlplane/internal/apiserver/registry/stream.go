package registry

import (
	"context"

	"google.golang.org/grpc/metadata"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
)

// ownStream keeps a cache's watch apart from all others on the shared client. A cache that must be current asks
// etcd for its progress, and gets no answer while any watch of the same stream begins after etcd's last write.
type ownStream struct {
	storage.Interface
	name string
}

// onStream relies on etcd's client, which opens one stream for each distinct metadata.
func (s ownStream) onStream(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "berth-cache", s.name)
}

func (s ownStream) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	return s.Interface.Watch(s.onStream(ctx), key, options) //nolint:wrapcheck // It only passes the call on.
}

func (s ownStream) RequestWatchProgress(ctx context.Context) error {
	return s.Interface.RequestWatchProgress(s.onStream(ctx)) //nolint:wrapcheck // It only passes the call on.
}
