package scheme

import (
	"errors"
	"fmt"
	"net/url"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
)

// addQueries teaches the scheme to read the options of the streaming subresources from a URL.
func addQueries(scheme *runtime.Scheme) error {
	return errors.Join(
		addQuery(scheme, func(o *v1.PodLogOptions) parameters {
			return parameters{"container": &o.Container, "follow": &o.Follow, "previous": &o.Previous, "timestamps": &o.Timestamps,
				"sinceSeconds": &o.SinceSeconds, "sinceTime": &o.SinceTime, "tailLines": &o.TailLines, "limitBytes": &o.LimitBytes}
		}),
		addQuery(scheme, func(o *v1.PodExecOptions) parameters {
			return parameters{"container": &o.Container, "command": &o.Command, "stdin": &o.Stdin, "stdout": &o.Stdout, "stderr": &o.Stderr, "tty": &o.TTY}
		}),
		addQuery(scheme, func(o *v1.PodAttachOptions) parameters {
			return parameters{"container": &o.Container, "stdin": &o.Stdin, "stdout": &o.Stdout, "stderr": &o.Stderr, "tty": &o.TTY}
		}),
		addQuery(scheme, func(o *v1.PodPortForwardOptions) parameters { return parameters{"ports": &o.Ports} }),
		addQuery(scheme, func(o *v1.NodeProxyOptions) parameters { return parameters{"path": &o.Path} }),
		addQuery(scheme, func(o *v1.PodProxyOptions) parameters { return parameters{"path": &o.Path} }),
		addQuery(scheme, func(o *v1.ServiceProxyOptions) parameters { return parameters{"path": &o.Path} }),
	)
}

// parameters maps the names in a query to pointers to their fields.
type parameters map[string]any

//nolint:wrapcheck // New says what was being done.
func addQuery[Options any](scheme *runtime.Scheme, fields func(*Options) parameters) error {
	return scheme.AddConversionFunc((*url.Values)(nil), (*Options)(nil), func(query, options any, _ conversion.Scope) error {
		for name, field := range fields(options.(*Options)) {
			if values := (*query.(*url.Values))[name]; len(values) > 0 {
				if err := parseParameter(values, field); err != nil {
					return fmt.Errorf("parameter %s: %w", name, err)
				}
			}
		}
		return nil
	})
}

//nolint:wrapcheck // The caller names the parameter.
func parseParameter(values []string, field any) error {
	switch field := field.(type) {
	case *string:
		*field = values[0]
	case *[]string:
		*field = values
	case *bool:
		return runtime.Convert_Slice_string_To_bool(&values, field, nil)
	case **int64:
		return runtime.Convert_Slice_string_To_Pointer_int64(&values, field, nil)
	case **metav1.Time:
		return metav1.Convert_Slice_string_To_Pointer_v1_Time(&values, field, nil)
	case *[]int32:
		return metav1.Convert_Slice_string_To_Slice_int32(&values, field, nil)
	}
	return nil
}
