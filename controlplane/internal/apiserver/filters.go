package apiserver

import (
	"net/http"

	endpoints "k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/filters/impersonation"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/filters"
)

// maxWritesInFlight allows for one waiting Event and a few reports from each of 500 nodes.
const maxWritesInFlight = 2000

// withFilters is the library's chain, from the inside out, less auditing, tracing and the timing of each filter, which nobody reads.
func withFilters(api http.Handler, c *generic.Config) http.Handler {
	api = endpoints.WithAuthorization(api, c.Authorization.Authorizer, c.Serializer)
	api = filters.WithMaxInFlightLimit(api, c.MaxRequestsInFlight, maxWritesInFlight, c.LongRunningFunc)
	api = impersonation.WithConstrainedImpersonation(api, c.Authorization.Authorizer, c.Serializer)
	api = endpoints.WithAuthentication(api, c.Authentication.Authenticator, endpoints.Unauthorized(c.Serializer), nil, nil)
	api = endpoints.WithWarningRecorder(api)
	api = filters.WithTimeoutForNonLongRunningRequests(api, c.LongRunningFunc)
	api = endpoints.WithRequestDeadline(api, nil, nil, c.LongRunningFunc, c.Serializer, c.RequestTimeout)
	api = filters.WithWaitGroup(api, c.LongRunningFunc, c.NonLongRunningRequestWaitGroup)
	api = endpoints.WithCacheControl(api)
	api = endpoints.WithRequestInfo(api, c.RequestInfoResolver)
	api = endpoints.WithRequestReceivedTimestamp(api)
	api = filters.WithPanicRecovery(api, c.RequestInfoResolver)
	return endpoints.WithAuditInit(api)
}
