package accounts

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/utils/lru"

	"berth/controlplane/internal/apiserver/authn"
	"berth/controlplane/internal/apiserver/lookup"
	"berth/controlplane/internal/bootstrap/pki"
)

// DefaultIssuer is the API's URL inside the cluster.
const DefaultIssuer = "https://kubernetes.default.svc.cluster.local"

// verifiedTokens is how many tokens are spared the check of their signature.
const verifiedTokens = 2048

// Issuer signs and checks tokens.
type Issuer struct {
	// URL is each token's issuer, and the API's own audience.
	URL    string
	Keys   *pki.Keyring
	Stored lookup.Reader
	// ExtendMounted has a pod's mounted token last a year, for programs that read it only once.
	ExtendMounted bool

	mu sync.Mutex
	// signers are by the ID of their pki.Key.
	signers  map[string]signer
	verified *lru.Cache
}

// claims are those of Kubernetes' tokens, which other systems read.
type claims struct {
	jwt.RegisteredClaims
	Kubernetes binding `json:"kubernetes.io"`
}

type binding struct {
	Namespace string     `json:"namespace"`
	Account   reference  `json:"serviceaccount"`
	Pod       *reference `json:"pod,omitempty"`
	Secret    *reference `json:"secret,omitempty"`
	// Node binds the token only if there is no Pod.
	Node *reference `json:"node,omitempty"`
}

type reference struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid,omitempty"`
}

type signer struct {
	id  string
	key *ecdsa.PrivateKey
	// point is the public key, uncompressed.
	point []byte
}

// current returns the signers whose tokens work, with the one that signs first.
func (i *Issuer) current() ([]signer, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.signers == nil {
		i.signers = map[string]signer{}
		i.verified = lru.New(verifiedTokens)
	}
	var signers []signer
	for _, key := range i.Keys.Keys().TokenKeys(time.Now()) {
		if _, known := i.signers[key.ID]; !known {
			private, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), key.Secret)
			if err != nil {
				return nil, fmt.Errorf("reading a key for tokens: %w", err)
			}
			point, err := private.PublicKey.Bytes()
			if err != nil {
				return nil, fmt.Errorf("encoding a key for tokens: %w", err)
			}
			id := sha256.Sum256(point)
			i.signers[key.ID] = signer{id: base64.RawURLEncoding.EncodeToString(id[:]), key: private, point: point}
		}
		signers = append(signers, i.signers[key.ID])
	}
	return signers, nil
}

func (i *Issuer) claimsOf(account *v1.ServiceAccount, audiences []string, now time.Time) claims {
	return claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Issuer:    i.URL,
			Subject:   serviceaccount.MakeUsername(account.Namespace, account.Name),
			Audience:  audiences,
			IssuedAt:  jwt.NewNumericDate(now),
			NotBefore: jwt.NewNumericDate(now),
		},
		Kubernetes: binding{Namespace: account.Namespace, Account: reference{account.Name, account.UID}},
	}
}

func (i *Issuer) sign(content claims) (string, error) {
	signers, err := i.current()
	if err != nil {
		return "", err
	}
	token := jwt.NewWithClaims(jwt.SigningMethodES256, content)
	token.Header["kid"] = signers[0].id
	signed, err := token.SignedString(signers[0].key)
	if err != nil {
		return "", fmt.Errorf("signing a token: %w", err)
	}
	return signed, nil
}

// ForSecret returns a token that lasts as long as the Secret that holds it.
func (i *Issuer) ForSecret(account *v1.ServiceAccount, secret *v1.Secret) (string, error) {
	content := i.claimsOf(account, []string{i.URL}, time.Now())
	content.Kubernetes.Secret = &reference{secret.Name, secret.UID}
	return i.sign(content)
}

// AccountOf returns whose a token is, if this cluster has signed it.
func (i *Issuer) AccountOf(token string) (uid types.UID, isOurs bool) {
	content, err := i.verify(token)
	if err != nil {
		return "", false
	}
	return content.Kubernetes.Account.UID, true
}

var errNotOurs = errors.New("the token is of another sort or issuer")

// verify checks the signature, and no claim.
func (i *Issuer) verify(token string) (*claims, error) {
	signers, err := i.current()
	if err != nil {
		return nil, err
	}
	type parsed struct {
		*claims
		keyID string
	}
	hash := sha256.Sum256([]byte(token))
	cached, known := i.verified.Get(hash)
	found, _ := cached.(parsed)
	parser := jwt.NewParser(jwt.WithValidMethods([]string{jwt.SigningMethodES256.Alg()}), jwt.WithoutClaimsValidation())
	if !known {
		found.claims = &claims{}
		unverified, _, err := parser.ParseUnverified(token, found.claims)
		if err != nil || found.Kubernetes.Account.Name == "" {
			return nil, errNotOurs
		}
		found.keyID, _ = unverified.Header["kid"].(string)
	}
	for _, signer := range signers {
		if signer.id != found.keyID {
			continue
		}
		if !known {
			if _, err := parser.Parse(token, func(*jwt.Token) (any, error) { return &signer.key.PublicKey, nil }); err != nil {
				return nil, fmt.Errorf("checking the signature of a ServiceAccount's token: %w", err)
			}
			i.verified.Add(hash, found)
		}
		return found.claims, nil
	}
	if found.Issuer != i.URL {
		return nil, errNotOurs
	}
	return nil, fmt.Errorf("the key of a ServiceAccount's token is unknown: %w", authn.ErrRevoked)
}
