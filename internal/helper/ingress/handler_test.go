package ingress

import (
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"berth/internal/helper/names"
	"berth/internal/helper/routing"
)

func ranges(texts ...string) (prefixes []netip.Prefix) {
	for _, text := range texts {
		prefixes = append(prefixes, netip.MustParsePrefix(text))
	}
	return prefixes
}

func echoHeaders(w http.ResponseWriter, request *http.Request) {
	request.Header.Del("User-Agent")
	_, _ = fmt.Fprint(w, request.Host)
	for _, name := range slices.Sorted(maps.Keys(request.Header)) {
		_, _ = fmt.Fprint(w, " ", name, request.Header[name])
	}
}

func TestAClientCannotForgeWhereItComesFrom(t *testing.T) {
	r := newRig(t)
	r.site(routing.Options{}, echoHeaders)
	forged := []string{"X-Forwarded-For: 192.0.2.1", "x_forwarded_for: 192.0.2.1", "X-Forwarded_Proto: https", "X-Forwarded-Proto: https", "X-Forwarded-Host: b.test", "X-Forwarded-Prefix: /x",
		"Forwarded: for=192.0.2.1", "X-Real-IP: 192.0.2.1", "Proxy: http://192.0.2.1", "X-Original-URL: /admin", "Kept: yes"}
	const format = "200 a.test Kept[yes] X-Forwarded-For[%[1]s] X-Forwarded-Host[a.test] X-Forwarded-Port[%[3]d] X-Forwarded-Proto[%[2]s] X-Real-Ip[%[1]s]"
	r.expect("http://a.test/", fmt.Sprintf(format, "127.0.0.1", "http", 80), append(forged, "Connection: X-Forwarded-For, X-Real-Ip, Hop", "Hop: 1", "Keep-Alive: 1", "Proxy-Authorization: a")...)
	r.expect("https://a.test/", fmt.Sprintf(format, "127.0.0.1", "https", 443), forged...)
	streaming := r.request(http.MethodPost, "http://a.test/", io.MultiReader(strings.NewReader("of no known length")), append(forged, "Connection: X-Forwarded-For, X-Real-Ip")...)
	if got := r.answer(streaming); got != fmt.Sprintf(format, "127.0.0.1", "http", 80) {
		t.Errorf("the other way, got %s", got)
	}

	r.server.trustedProxies.Store(new(ranges("127.0.0.0/8", "10.0.0.0/8")))
	r.expect("http://a.test/", fmt.Sprintf(format, "192.0.2.2", "https", 443), append(forged, "X-Forwarded-For: 192.0.2.2, 10.0.0.1")...)
	r.expect("http://a.test/", fmt.Sprintf(format, "10.0.0.1", "http", 80), "X-Forwarded-For: 192.0.2.2, <b>, 10.0.0.1", "Kept: yes")
}

func TestAddressListsAndRefusals(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		options routing.Options
		want    string
	}{
		{routing.Options{Allow: ranges("192.0.2.0/24", "127.0.0.1/32")}, "200 in"},
		{routing.Options{Allow: ranges("192.0.2.0/24")}, "403"},
		{routing.Options{Allow: ranges("2001:db8::/32")}, "403"},
		{routing.Options{Deny: ranges("192.0.2.0/24")}, "200 in"},
		{routing.Options{Allow: ranges("127.0.0.0/8"), Deny: ranges("127.0.0.1/32")}, "403"},
	} {
		r.site(c.options, says("in"))
		r.expect("http://a.test/", c.want, "X-Forwarded-For: 192.0.2.1")
	}
	r.site(routing.Options{}, says("in"))
	refused := ingressOf("default", "refused", "a.test Prefix /admin web")
	refused.Refused = true
	r.write(names.Cluster, routing.Line{Ingress: refused})
	r.expect("http://a.test/%61dmin", "503")
	r.expect("http://a.test/other", "200 in")
}

func TestPasswordsOfEachHashAreChecked(t *testing.T) {
	r := newRig(t)
	users := map[string]string{"apr": "$apr1$bpQl4/wH$Vd00m9ATEHAnhLANeA3D80", "bcrypt": "$2y$04$J6fJsYT4Q2BSN15KjjOluuUK35I5ksnwmFQhqdyPg3c9/atbgd9Qi", "sha": "{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=", "plain": "secret"}
	r.site(routing.Options{BasicAuth: &routing.BasicAuth{Realm: "a \"b\"\r\nc", Users: users}}, says("in"))
	as := func(login string) string {
		return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(login))
	}
	for _, user := range []string{"apr", "bcrypt", "sha"} {
		for range 2 {
			r.expect("http://a.test/", "401", as(user+":wrong"))
			r.expect("http://a.test/", "401", as(user+":"))
			r.expect("http://a.test/", "200 in", as(user+":secret"))
		}
	}
	for _, login := range []string{"plain:secret", "nobody:secret", ":", ""} {
		r.expect("http://a.test/", "401", as(login))
	}
	response, err := r.client.Do(r.request(http.MethodGet, "http://a.test/", nil))
	r.must(err)
	r.must(response.Body.Close())
	if got, want := response.Header.Get("WWW-Authenticate"), `Basic realm="a \"b\"\r\nc"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHTTPIsRedirectedButForChallenges(t *testing.T) {
	r := newRig(t)
	secure := ingressOf("default", "secure", "a.test Prefix / web", "plain.test Prefix / web", "*.wild.test Prefix / web")
	secure.TLS, secure.ACMEAccount = []routing.TLS{{Hosts: []string{"a.test", "*.wild.test"}}}, "print"
	secure.BasicAuth = &routing.BasicAuth{}
	never, always := ingressOf("default", "never", "a.test Prefix /never web"), ingressOf("default", "always", "b.test Prefix / web")
	never.Redirect, always.Redirect = routing.RedirectNever, routing.RedirectAlways
	r.write(names.Cluster, serviceLine("default", "web", r.backend(echoTarget)), routing.Line{Ingress: secure}, routing.Line{Ingress: never}, routing.Line{Ingress: always})
	for url, want := range map[string]string{
		"http://a.test:80/x%2Fy?q=1": "308 https://a.test/x%2Fy?q=1", "http://x.wild.test/": "308 https://x.wild.test/", "https://a.test/": "401", "http://plain.test/": "401",
		"http://a.test/never": "200 /never", "http://b.test/": "308 https://b.test/", "https://b.test/": "200 /",
		"http://a.test" + challengePath + "a-B_9": "200 a-B_9.print", "https://a.test" + challengePath + "a%3Cb%3Ec": "401", "https://b.test" + challengePath + "a": "200 " + challengePath + "a",
	} {
		r.expect(url, want)
	}
}

func TestThePathAndTheQueryArriveAsSentUnlessRewritten(t *testing.T) {
	r := newRig(t)
	r.site(routing.Options{}, echoTarget)
	for _, target := range []string{"/a%2Fb//c?x=1;y=%zz&z", "/a%20b?", "//a"} {
		r.expect("http://a.test"+target, "200 "+target)
	}
	rewritten := ingressOf("default", "rewritten", "b.test Regexp /app(/|$)(.*) web", "b.test Regexp /up(.*) web")
	rewritten.Rewrite = "/inner/${2}${1}"
	r.write(names.Cluster, routing.Line{Ingress: rewritten})
	for target, want := range map[string]string{"/app": "/inner/", "/app/a%20b?q": "/inner/a%20b/?q", "/app/a%0D%0Ab": "/inner/a%0D%0Ab/", "/up../secret": "/inner/"} {
		r.expect("http://b.test"+target, "200 "+want)
	}
}

func TestABodyPastTheLimitIsRefused(t *testing.T) {
	r := newRig(t)
	r.site(routing.Options{MaxBodyBytes: 10}, func(w http.ResponseWriter, request *http.Request) {
		if body, err := io.ReadAll(request.Body); err == nil {
			_, _ = w.Write(body)
		}
	})
	for _, scheme := range []string{"http", "https"} {
		for body, want := range map[string]string{"0123456789": "200 0123456789", "0123456789a": "413"} {
			// The second has no known length.
			for _, reader := range []io.Reader{strings.NewReader(body), io.MultiReader(strings.NewReader(body))} {
				if got := r.answer(r.request(http.MethodPost, scheme+"://a.test/", reader)); got != want {
					t.Errorf("%s, %T: got %q, want %q", scheme, reader, got, want)
				}
			}
		}
	}
}
