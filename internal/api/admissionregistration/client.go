package admissionregistration

import (
	"net/url"
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
)

func validateClient(c *apifield.Checker, at *field.Path, client v1.WebhookClientConfig) {
	switch {
	case (client.URL == nil) == (client.Service == nil):
		c.Add(field.Required(at, "exactly one of url or service is required"))
	case client.URL != nil:
		validateURL(c, at.Child("url"), *client.URL)
	default:
		at = at.Child("service")
		c.Require(at.Child("name"), client.Service.Name)
		c.Require(at.Child("namespace"), client.Service.Namespace)
		c.PortNumber(at.Child("port"), ptr.Deref(client.Service.Port, defaultPort))
		validatePath(c, at.Child("path"), ptr.Deref(client.Service.Path, ""))
	}
}

// validateURL never quotes the whole URL, which may hold a password.
func validateURL(c *apifield.Checker, at *field.Path, text string) {
	const form = "; write https://HOST[:PORT][/PATH]"
	parsed, err := url.Parse(text)
	if err != nil {
		c.Add(field.Required(at, "must be a valid URL"+form))
		return
	}
	apifield.InvalidIf(c, parsed.Scheme != "https", at, parsed.Scheme, "'https' is the only allowed URL scheme"+form)
	apifield.InvalidIf(c, parsed.Host == "", at, parsed.Host, "host must be specified"+form)
	apifield.InvalidIf(c, parsed.User != nil, at, parsed.User.Username(), "user information is not permitted in the URL")
	apifield.InvalidIf(c, parsed.Fragment != "", at, parsed.Fragment, "fragments are not permitted in the URL")
	apifield.InvalidIf(c, parsed.RawQuery != "", at, parsed.Path, "query parameters are not permitted in the URL")
}

func validatePath(c *apifield.Checker, at *field.Path, path string) {
	if path == "" || path == "/" {
		return
	}
	segments, isAbsolute := strings.CutPrefix(path, "/")
	apifield.InvalidIf(c, !isAbsolute, at, path, "must start with a '/'")
	for segment := range strings.SplitSeq(strings.TrimSuffix(segments, "/"), "/") {
		if segment == "" {
			apifield.Invalid(c, at, path, "a segment may not be empty")
			continue
		}
		apifield.Invalid(c, at, path, validation.IsDNS1123Subdomain(segment)...)
	}
}
