// Package acme gets a certificate from an ACME server, through HTTP-01 challenges that the nodes' helpers answer.
package acme

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
	"github.com/spf13/pflag"
	"k8s.io/client-go/util/keyutil"

	"berth/internal/backoff"
	"berth/internal/cli/version"
)

const (
	callTimeout = 30 * time.Second
	// answerTimeout is how long the nodes may take to learn of an account.
	answerTimeout = 5 * time.Second
)

// Settings come from the flags.
type Settings struct{ Directory, Email string }

// AddFlags is for the control plane and the agent alike.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.Directory, "acme-directory", "https://acme-v02.api.letsencrypt.org/directory", "the `URL` of the ACME server from which an Ingress with kubernetes.io/tls-acme gets its certificate")
	flags.StringVar(&s.Email, "acme-email", "", "the `address` at which that server may write to you")
}

// Validate names the flag.
func (s Settings) Validate() error {
	if parsed, err := url.Parse(s.Directory); err != nil || parsed.Scheme != "https" || parsed.Host == "" {
		return fmt.Errorf("--acme-directory: %q must be a URL that starts with https://", s.Directory)
	}
	if s.Email != "" && !strings.Contains(s.Email, "@") {
		return fmt.Errorf("--acme-email: %q must be an address such as admin@example.org", s.Email)
	}
	return nil
}

// Account is a key that any ACME server can register.
type Account struct {
	key        crypto.Signer
	Thumbprint string
}

// NewKey returns one in PEM.
func NewKey() ([]byte, error) {
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, fmt.Errorf("making a key: %w", err)
	}
	return key, nil
}

func parseKey(keyPEM []byte) (crypto.Signer, error) {
	key, err := keyutil.ParsePrivateKeyPEM(keyPEM)
	if err != nil {
		return nil, fmt.Errorf("reading a key: %w", err)
	}
	signer, signs := key.(crypto.Signer)
	if !signs {
		return nil, errors.New("the key cannot sign")
	}
	return signer, nil
}

// ParseAccount takes a key of NewKey's.
func ParseAccount(keyPEM []byte) (*Account, error) {
	key, err := parseKey(keyPEM)
	if err != nil {
		return nil, err
	}
	thumbprint, err := (&acme.Account{PrivateKey: key}).Thumbprint()
	if err != nil {
		return nil, fmt.Errorf("hashing the account's key: %w", err)
	}
	return &Account{key: key, Thumbprint: thumbprint}, nil
}

// AwaitAnswers returns once the nodes answer challenges for the names. It gives up soon, as they may be out of reach from here and not from the server.
func (a *Account) AwaitAnswers(ctx context.Context, names, nodes []string) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	var asking sync.WaitGroup
	defer asking.Wait()
	for _, node := range nodes {
		asking.Go(func() {
			for _, name := range names {
				for !a.isAnswered(ctx, transport, node, name) && backoff.Wait(ctx, 100*time.Millisecond) == nil {
				}
			}
		})
	}
}

func (a *Account) isAnswered(ctx context.Context, transport http.RoundTripper, node, name string) bool {
	const token = "berth"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+node+"/.well-known/acme-challenge/"+token, nil)
	if err != nil {
		return false
	}
	request.Host = name
	response, err := transport.RoundTrip(request)
	if err != nil {
		return false
	}
	defer func() { _ = response.Body.Close() }()
	// What is cut short does not match.
	answer, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10))
	return string(answer) == token+"."+a.Thumbprint
}

// answeredByNodes is a solver with nothing to do.
type answeredByNodes struct{}

func (answeredByNodes) Present(context.Context, acme.Challenge) error { return nil }
func (answeredByNodes) CleanUp(context.Context, acme.Challenge) error { return nil }

// Obtain registers the account if the server does not know it, which agrees to the server's terms. It returns a chain and its new key, in PEM.
func (a *Account) Obtain(ctx context.Context, settings Settings, names []string) (chain, keyPEM []byte, err error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	defer transport.CloseIdleConnections()
	client := acmez.Client{
		Client:           &acme.Client{Directory: settings.Directory, HTTPClient: &http.Client{Transport: transport, Timeout: callTimeout}, UserAgent: "berth/" + version.String()},
		ChallengeSolvers: map[string]acmez.Solver{acme.ChallengeTypeHTTP01: answeredByNodes{}},
	}
	account := acme.Account{PrivateKey: a.key, TermsOfServiceAgreed: true}
	if settings.Email != "" {
		account.Contact = []string{"mailto:" + settings.Email}
	}
	account, err = client.NewAccount(ctx, account)
	if err != nil {
		return nil, nil, explain("registering with "+settings.Directory, err)
	}
	keyPEM, err = NewKey()
	if err != nil {
		return nil, nil, err
	}
	key, err := parseKey(keyPEM)
	if err != nil {
		return nil, nil, err
	}
	chains, err := client.ObtainCertificateForSANs(ctx, account, key, names)
	if err != nil {
		return nil, nil, explain("ordering it", err)
	}
	return chains[0].ChainPEM, keyPEM, nil
}

// refusal is the server's own word.
type refusal string

func (r refusal) Error() string { return "the ACME server says: " + string(r) }

// explain leaves out the URLs of orders, which differ at each attempt.
func explain(doing string, err error) error {
	problem, refused := errors.AsType[acme.Problem](err)
	if !refused {
		return fmt.Errorf("%s: %w", doing, err)
	}
	switch problem.Type {
	case acme.ProblemTypeConnection, acme.ProblemTypeDNS, acme.ProblemTypeUnauthorized, acme.ProblemTypeIncorrectResponse:
		return fmt.Errorf("each name must lead to port 80 of a node; %w", refusal(problem.Detail))
	}
	return refusal(problem.Detail)
}

// IsRefusal reports whether the server has answered, and so may have counted the attempt.
func IsRefusal(err error) bool { return errors.As(err, new(refusal)) }
