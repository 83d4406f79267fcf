package serviceproxy

import (
	"cmp"
	"slices"

	"berth/internal/agent/network/clustercache"
)

// requests are the routes that Services ask for. Several may ask for one frontend.
type requests struct {
	byService  map[clustercache.Key]map[frontend]route
	byFrontend map[frontend][]route
}

func newRequests() requests {
	return requests{map[clustercache.Key]map[frontend]route{}, map[frontend][]route{}}
}

// set replaces a Service's requests, and returns the frontends that this concerns.
func (q requests) set(service clustercache.Key, routes map[frontend]route) (touched []frontend) {
	for f := range q.byService[service] {
		touched = append(touched, f)
		q.byFrontend[f] = slices.DeleteFunc(q.byFrontend[f], func(r route) bool { return r.service == service })
		if len(q.byFrontend[f]) == 0 {
			delete(q.byFrontend, f)
		}
	}
	delete(q.byService, service)
	if len(routes) > 0 {
		q.byService[service] = routes
	}
	for f, r := range routes {
		touched = append(touched, f)
		q.byFrontend[f] = append(q.byFrontend[f], r)
	}
	return touched
}

// winner is the same on every node.
func (q requests) winner(f frontend) (_ route, requested bool) {
	if len(q.byFrontend[f]) == 0 {
		return route{}, false
	}
	return slices.MinFunc(q.byFrontend[f], func(a, b route) int {
		return cmp.Or(cmp.Compare(a.exposure, b.exposure), cmp.Compare(a.service.String(), b.service.String()))
	}), true
}
