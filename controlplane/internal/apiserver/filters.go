package apiserver

import (
	"net/http"

	endpoints "k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/filters/impersonation"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/filters"

	"berth/controlplane/internal/apiserver/aggregator"
	"berth/controlplane/internal/apiserver/audit"
	"berth/controlplane/internal/apiserver/fairness"
	"berth/controlplane/internal/apiserver/sessions"
)

// withFilters is the library's chain, from the inside out, less tracing and the timing of each filter, which nobody reads.
func withFilters(api http.Handler, c *generic.Config, queues *fairness.Controller, extensions *aggregator.Aggregator, open *sessions.Sessions, log audit.Log) http.Handler {
	authenticator, authorizer := c.Authentication.Authenticator, c.Authorization.Authorizer
	nothing := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	onlyAuthorize := impersonation.WithConstrainedImpersonation(endpoints.WithAuthorization(nothing, authorizer, c.Serializer), authorizer, c.Serializer)

	api = endpoints.WithAuthorization(api, authorizer, c.Serializer)
	api = queues.Filter(api, c.LongRunningFunc, extensions.Takes)
	api = impersonation.WithConstrainedImpersonation(api, authorizer, c.Serializer)
	api = log.Requests(api, c.LongRunningFunc)
	api = open.Track(api, authenticator, onlyAuthorize)
	api = endpoints.WithAuthentication(api, authenticator, log.FailedLogins(endpoints.Unauthorized(c.Serializer)), nil, nil)
	api = sessions.KeepCredentials(api, c.LongRunningFunc)
	api = endpoints.WithWarningRecorder(api)
	api = filters.WithTimeoutForNonLongRunningRequests(api, c.LongRunningFunc)
	api = endpoints.WithRequestDeadline(api, nil, nil, c.LongRunningFunc, c.Serializer, c.RequestTimeout)
	api = filters.WithWaitGroup(api, c.LongRunningFunc, c.NonLongRunningRequestWaitGroup)
	api = endpoints.WithCacheControl(api)
	api = endpoints.WithRequestInfo(api, streamsAreCreates{c.RequestInfoResolver})
	api = endpoints.WithRequestReceivedTimestamp(api)
	api = filters.WithPanicRecovery(api, c.RequestInfoResolver)
	return endpoints.WithAuditInit(api)
}
