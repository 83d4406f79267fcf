package ingressspec

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"berth/internal/helper/routing"
)

const (
	// ACMEAnnotation is the one that charts offer for cert-manager and its forerunner.
	ACMEAnnotation = "kubernetes.io/tls-acme"

	nginxPrefix   = "nginx.ingress.kubernetes.io/"
	genericPrefix = "ingress.kubernetes.io/"
	traefikPrefix = "traefik.ingress.kubernetes.io/"
)

// errUnknown is for an annotation that Berth does not honour.
var errUnknown = errors.New("unknown")

func (s *Spec) readAnnotations(ingress *networkingv1.Ingress) {
	auth := authAnnotations{realm: "Authentication required"}
	for _, key := range slices.Sorted(maps.Keys(ingress.Annotations)) {
		value := strings.TrimSpace(ingress.Annotations[key])
		lower := strings.ToLower(key)
		err := s.readOther(lower, value)
		if name, found := strings.CutPrefix(strings.TrimPrefix(lower, "nginx."), genericPrefix); found {
			err = s.readNginx(name, value, &auth)
		}
		switch unknown := errors.Is(err, errUnknown); {
		case unknown && mayProtect(lower):
			s.refuse(fmt.Sprintf("the annotation %s may protect the site, and Berth cannot honour it; remove it if the site can do without", key))
		case unknown && isForController(lower):
			s.Warnings = append(s.Warnings, "the annotation "+key+" has no effect")
		case err != nil && !unknown:
			s.refuse(fmt.Sprintf("the annotation %s %v", key, err))
		}
	}
	s.setAuth(auth, ingress.Namespace)
}

func (s *Spec) readOther(key, value string) (err error) {
	switch key {
	case ACMEAnnotation:
		s.ACME, err = parseBool(value)
	case "kubernetes.io/ingress.allow-http":
		return s.redirectIf(value, false, routing.RedirectAlways)
	case traefikPrefix + "router.tls":
		return s.redirectIf(value, true, routing.RedirectAlways)
	case traefikPrefix + "router.entrypoints":
		// Any other may be a port that only some can reach.
		entryPoints := fields(value)
		if slices.ContainsFunc(entryPoints, func(name string) bool { return name != "web" && name != "websecure" }) {
			return errors.New("may name only web and websecure")
		}
		if slices.Equal(entryPoints, []string{"websecure"}) {
			s.Redirect = routing.RedirectAlways
		}
	default:
		return errUnknown
	}
	return err
}

func (s *Spec) readNginx(name, value string, auth *authAnnotations) (err error) {
	switch name {
	case "whitelist-source-range", "allowlist-source-range":
		if s.Allow != nil {
			return errors.New("is the second list of addresses to let in; keep one")
		}
		s.Allow, err = parseRanges(value)
	case "denylist-source-range":
		var ranges []netip.Prefix
		ranges, err = parseRanges(value)
		s.Deny = append(s.Deny, ranges...)
	case "auth-type":
		auth.kind, auth.used = value, true
	case "auth-secret":
		auth.secret, auth.used = value, true
	case "auth-realm":
		auth.realm = value
	case "ssl-redirect":
		return s.redirectIf(value, false, routing.RedirectNever)
	case "force-ssl-redirect":
		return s.redirectIf(value, true, routing.RedirectAlways)
	case "backend-protocol":
		return s.setProtocol(value)
	case "proxy-body-size":
		s.MaxBodyBytes, err = parseSize(value)
	case "use-regex":
		var regexps bool
		regexps, err = parseBool(value)
		s.regexps = s.regexps || regexps
	case "rewrite-target":
		return s.setRewrite(value)
	default:
		return errUnknown
	}
	return err
}

func parseBool(value string) (bool, error) {
	parsed, err := strconv.ParseBool(value)
	if err != nil {
		return false, errors.New(`must be "true" or "false"`)
	}
	return parsed, nil
}

// redirectIf lets RedirectAlways win over any other annotation.
func (s *Spec) redirectIf(value string, when bool, redirect routing.Redirect) error {
	parsed, err := parseBool(value)
	if err == nil && parsed == when && s.Redirect != routing.RedirectAlways {
		s.Redirect = redirect
	}
	return err
}

func fields(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func parseRanges(value string) (ranges []netip.Prefix, err error) {
	for _, text := range fields(value) {
		prefix, err := netip.ParsePrefix(text)
		if address, notAddress := netip.ParseAddr(text); notAddress == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("has %.50q, which is no address or range such as 192.0.2.0/24", text)
		}
		ranges = append(ranges, prefix)
	}
	if len(ranges) == 0 {
		return nil, errors.New("lists no address; add one, or remove it")
	}
	return ranges, nil
}

// parseSize reads one as nginx does.
func parseSize(value string) (int64, error) {
	digits, shift := strings.ToLower(value), 0
	for i, unit := range []string{"k", "m", "g"} {
		if number, found := strings.CutSuffix(strings.ToLower(value), unit); found {
			digits, shift = number, 10*(i+1)
		}
	}
	count, err := strconv.ParseUint(digits, 10, 32)
	if err != nil {
		return 0, errors.New("must be a size such as 512k, 8m or 1g, or 0 for no limit")
	}
	return int64(count) << shift, nil
}

func (s *Spec) setProtocol(value string) error {
	switch strings.ToUpper(value) {
	case "HTTP", "AUTO_HTTP":
	case "GRPC":
		s.Protocol = routing.H2C
	case "HTTPS", "GRPCS":
		s.Protocol = routing.HTTPS
	default:
		return errors.New("must be HTTP, HTTPS, GRPC or GRPCS")
	}
	return nil
}

func (s *Spec) setRewrite(value string) error {
	s.regexps = true
	groups := regexp.MustCompile(`\$([0-9])`)
	if !strings.HasPrefix(value, "/") && !strings.HasPrefix(value, "$") || strings.ContainsAny(groups.ReplaceAllString(value, ""), "$?") {
		return errors.New("must be a path without a query, in which $1 to $9 stand for groups")
	}
	s.Rewrite = groups.ReplaceAllString(value, "$${$1}")
	return nil
}

// authAnnotations make sense only together.
type authAnnotations struct {
	used                bool
	kind, secret, realm string
}

func (s *Spec) setAuth(auth authAnnotations, namespace string) {
	secret := strings.TrimPrefix(auth.secret, namespace+"/")
	switch {
	case !auth.used:
	case !strings.EqualFold(auth.kind, "basic"):
		s.refuse(fmt.Sprintf("the annotation %sauth-type must be basic", nginxPrefix))
	case len(validation.IsDNS1123Subdomain(secret)) > 0:
		s.refuse(fmt.Sprintf("the annotation %sauth-secret must name a Secret in the Ingress's own namespace", nginxPrefix))
	default:
		s.BasicAuth, s.AuthSecret = &routing.BasicAuth{Realm: auth.realm}, secret
	}
}
