package nodeproxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"berth/internal/usage"
)

// maxReportBytes is many times what a full node sends.
const maxReportBytes = 1 << 20

// Usage implements usage.Source. It does not wait for a node that is known to be silent.
func (a Agents) Usage(ctx context.Context, name string) (report usage.Report, err error) {
	node, err := a.Cluster.Node(ctx, name)
	if err != nil {
		return report, err
	}
	if slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady && c.Status == v1.ConditionUnknown }) {
		return report, errors.New("its agent has stopped reporting")
	}
	to, err := a.onNode(ctx, node, usage.Path, "")
	if err != nil {
		return report, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, to.url.String(), nil)
	if err != nil {
		return report, fmt.Errorf("making the request: %w", err)
	}
	response, err := to.transport.RoundTrip(request)
	if err != nil {
		return report, fmt.Errorf("calling its agent: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNotFound {
		return report, errors.New("its agent is of an earlier release; upgrade it")
	}
	if response.StatusCode != http.StatusOK {
		// The status says enough if the text cannot be read.
		text, _ := io.ReadAll(io.LimitReader(response.Body, 256))
		return report, fmt.Errorf("its agent answers %d %q", response.StatusCode, strings.TrimSpace(string(text)))
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxReportBytes)).Decode(&report); err != nil {
		return usage.Report{}, fmt.Errorf("reading its agent's answer: %w", err)
	}
	return report, nil
}
