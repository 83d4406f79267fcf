package aggregator

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	merging "k8s.io/kube-openapi/pkg/aggregator"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"berth/controlplane/internal/apiserver/discovery"
)

// documents are a server's OpenAPI documents. They are fetched ahead, so that no reader of the merged ones waits
// for the server, and kept as text, which is a fraction of their decoded size.
type documents struct{ v2, v3 document }

// refresh returns whether one has changed.
func (d *documents) refresh(ctx context.Context, from *client, name schema.GroupVersion) (changed bool) {
	before := *d
	// A server need not have them. After an error the last ones stay.
	d.v2, _ = from.get(ctx, "/openapi/v2", d.v2)
	d.v3, _ = from.get(ctx, "/openapi/v3/apis/"+name.String(), d.v3)
	return !bytes.Equal(d.v2.body, before.v2.body) || !bytes.Equal(d.v3.body, before.v3.body)
}

func (d documents) addTo(api *discovery.API) {
	if d.v2.body != nil {
		api.V2 = func() (*spec.Swagger, error) {
			whole, err := decode[spec.Swagger](d.v2)
			if err != nil || whole.Paths == nil {
				return &spec.Swagger{}, err
			}
			// The server has other versions too, and paths such as /version that are not its to describe.
			return merging.FilterSpecByPathsWithoutSideEffects(whole, []string{"/apis/" + api.String() + "/"}), nil
		}
	}
	if d.v3.body != nil {
		api.V3 = func() (*spec3.OpenAPI, error) { return decode[spec3.OpenAPI](d.v3) }
	}
}

func decode[T spec.Swagger | spec3.OpenAPI](text document) (*T, error) {
	decoded := new(T)
	if err := json.Unmarshal(text.body, decoded); err != nil {
		return nil, fmt.Errorf("decoding the extension API server's document: %w", err)
	}
	return decoded, nil
}
