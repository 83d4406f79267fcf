package nodeproxy

import (
	"context"
	"net/url"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	genericrest "k8s.io/apiserver/pkg/registry/generic/rest"
)

type logs struct{ agents Agents }

func (logs) New() runtime.Object                           { return &v1.Pod{} }
func (logs) Destroy()                                      {}
func (logs) NewGetOptions() (runtime.Object, bool, string) { return &v1.PodLogOptions{}, false, "" }
func (logs) ProducesMIMETypes(string) []string             { return []string{"text/plain"} }
func (logs) ProducesObject(string) any                     { return "" }

func (l logs) Get(ctx context.Context, name string, object runtime.Object) (runtime.Object, error) {
	options := object.(*v1.PodLogOptions)
	query, errs := logQuery(options)
	if len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "PodLogOptions"}, name, errs)
	}
	pod, err := l.agents.pod(ctx, name)
	if err != nil {
		return nil, err
	}
	container, err := chooseContainer(pod, options.Container)
	if err != nil {
		return nil, err
	}
	if pod.Spec.NodeName == "" {
		// As in Kubernetes, its log is empty.
		return &genericrest.LocationStreamer{}, nil
	}
	target, err := l.agents.onNodeOf(ctx, pod, "containerLogs", query, container)
	if err != nil {
		return nil, err
	}
	return &genericrest.LocationStreamer{
		Location:        target.url,
		Transport:       target.transport,
		ContentType:     "text/plain",
		Flush:           options.Follow,
		ResponseChecker: genericrest.NewGenericHttpResponseChecker(v1.Resource("pods/log"), name),
		RedirectChecker: genericrest.PreventRedirects,
	}, nil
}

func logQuery(options *v1.PodLogOptions) (query url.Values, errs field.ErrorList) {
	query = switches("true", map[string]bool{"follow": options.Follow, "previous": options.Previous, "timestamps": options.Timestamps})
	number := func(name string, value *int64, least int64) {
		if value == nil {
			return
		}
		query.Set(name, strconv.FormatInt(*value, 10))
		if *value < least {
			errs = append(errs, field.Invalid(field.NewPath(name), *value, "must be at least "+strconv.FormatInt(least, 10)))
		}
	}
	number("tailLines", options.TailLines, 0)
	number("limitBytes", options.LimitBytes, 1)
	number("sinceSeconds", options.SinceSeconds, 1)
	if options.SinceTime != nil {
		query.Set("sinceTime", options.SinceTime.UTC().Format(time.RFC3339))
		if options.SinceSeconds != nil {
			errs = append(errs, field.Forbidden(field.NewPath("sinceTime"), "at most one of sinceTime and sinceSeconds may be given"))
		}
	}
	return query, errs
}

// switches returns a query in which each switch that is on has the value.
func switches(value string, on map[string]bool) url.Values {
	query := url.Values{}
	for name := range on {
		if on[name] {
			query.Set(name, value)
		}
	}
	return query
}
