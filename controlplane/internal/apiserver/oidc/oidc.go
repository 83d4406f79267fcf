// Package oidc logs people in by the tokens of their own identity provider, as Kubernetes' AuthenticationConfiguration describes it.
package oidc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/apis/apiserver/install"
	"k8s.io/apiserver/pkg/apis/apiserver/validation"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/cel"
	"k8s.io/apiserver/pkg/authentication/token/union"
	"k8s.io/apiserver/plugin/pkg/authenticator/token/oidc"

	"berth/controlplane/internal/apiserver/authn"
	"berth/internal/backoff"
)

const reloadEvery = 5 * time.Second

// Providers are those of one file.
type Providers struct {
	path, ownIssuer string
	// content is what the file last held, whether or not it was good.
	content []byte
	current atomic.Pointer[loaded]
}

type loaded struct {
	authenticator.Token
	stop context.CancelFunc
}

// Check reports what is wrong with a file, and calls no provider.
func Check(path, ownIssuer string) error {
	content, err := os.ReadFile(path)
	if err == nil {
		_, err = parse(content, ownIssuer)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Load does not wait for the providers, whose tokens are refused until they have answered. They are called until ctx ends.
func Load(ctx context.Context, path, ownIssuer string) (*Providers, error) {
	p := &Providers{path: path, ownIssuer: ownIssuer}
	if _, err := p.reload(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

// Follow takes up changes of the file until ctx ends. A file with a mistake leaves the last good one in force.
func (p *Providers) Follow(ctx context.Context, log *slog.Logger) {
	for backoff.Wait(ctx, reloadEvery) == nil {
		switch changed, err := p.reload(ctx); {
		case changed && err != nil:
			log.Error("cannot use the changed authentication configuration, and keeps the last", "file", p.path, "error", err)
		case changed:
			log.Info("the authentication configuration has changed", "file", p.path)
		}
	}
}

func (p *Providers) reload(ctx context.Context) (changed bool, err error) {
	content, err := os.ReadFile(p.path)
	changed = !bytes.Equal(content, p.content) || p.current.Load() == nil
	p.content = content
	if err != nil {
		return changed, fmt.Errorf("reading it: %w", err)
	}
	if !changed {
		return false, nil
	}
	config, err := parse(content, p.ownIssuer)
	if err != nil {
		return true, err
	}
	ctx, stop := context.WithCancel(ctx)
	var providers []authenticator.Token
	for _, provider := range config.JWT {
		options := oidc.Options{JWTAuthenticator: provider, SupportedSigningAlgs: oidc.AllValidSigningAlgorithms(), DisallowedIssuers: []string{p.ownIssuer}}
		if authority := provider.Issuer.CertificateAuthority; authority != "" {
			options.CAContentProvider = bundle(authority)
		}
		tokens, err := oidc.New(ctx, options)
		if err != nil {
			stop()
			return true, fmt.Errorf("preparing the issuer %s: %w", provider.Issuer.URL, err)
		}
		providers = append(providers, tokens)
	}
	if old := p.current.Swap(&loaded{Token: union.New(providers...), stop: stop}); old != nil {
		old.stop()
	}
	return true, nil
}

type bundle string

func (b bundle) CurrentCABundleContent() []byte { return []byte(b) }

func parse(content []byte, ownIssuer string) (*apiserver.AuthenticationConfiguration, error) {
	scheme := runtime.NewScheme()
	install.Install(scheme)
	decoded, err := runtime.Decode(serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDecoder(), content)
	if err != nil && !runtime.IsMissingKind(err) && !runtime.IsMissingVersion(err) && !runtime.IsNotRegisteredError(err) {
		return nil, fmt.Errorf("decoding it: %w", err)
	}
	config, isConfig := decoded.(*apiserver.AuthenticationConfiguration)
	if !isConfig {
		return nil, errors.New("it must have apiVersion: apiserver.config.k8s.io/v1 and kind: AuthenticationConfiguration")
	}
	if config.Anonymous != nil {
		return nil, errors.New("anonymous is not supported, as such callers get only the health checks and what a binding gives them; remove it")
	}
	for i, provider := range config.JWT {
		if provider.Issuer.EgressSelectorType != "" {
			return nil, fmt.Errorf("jwt[%d].issuer.egressSelectorType is not supported; remove it", i)
		}
	}
	return config, validation.ValidateAuthenticationConfiguration(cel.NewDefaultCompiler(), config, []string{ownIssuer}).ToAggregate()
}

// AuthenticateToken implements authenticator.Token.
func (p *Providers) AuthenticateToken(ctx context.Context, token string) (*authenticator.Response, bool, error) {
	response, known, err := p.current.Load().AuthenticateToken(ctx, token)
	if err != nil {
		return nil, false, fmt.Errorf("checking an OIDC token: %w", err)
	}
	if known && authn.IsReserved(response.User.GetName()) {
		return nil, false, fmt.Errorf("an OIDC token has the reserved user name %q; set a prefix in claimMappings.username", response.User.GetName())
	}
	return response, known, nil
}
