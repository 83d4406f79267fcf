package accounts

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/golang-jwt/jwt/v5"
)

// The paths of OpenID's discovery, by which other systems check tokens for themselves.
const (
	ConfigurationPath = "/.well-known/openid-configuration"
	KeysPath          = "/openid/v1/jwks"
)

// ServeConfiguration answers at ConfigurationPath.
func (i *Issuer) ServeConfiguration(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	// Only a caller that has gone can make it fail.
	_ = json.NewEncoder(w).Encode(struct {
		Issuer        string   `json:"issuer"`
		Keys          string   `json:"jwks_uri"`
		ResponseTypes []string `json:"response_types_supported"`
		SubjectTypes  []string `json:"subject_types_supported"`
		Algorithms    []string `json:"id_token_signing_alg_values_supported"`
	}{i.URL, strings.TrimSuffix(i.URL, "/") + KeysPath, []string{"id_token"}, []string{"public"}, []string{jwt.SigningMethodES256.Alg()}})
}

// ServeKeys answers at KeysPath.
func (i *Issuer) ServeKeys(w http.ResponseWriter, _ *http.Request) {
	signers, err := i.current()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	var keys []map[string]string
	for _, signer := range signers {
		// After a byte for its form, the point has two coordinates of 32 bytes.
		x, y := signer.point[1:33], signer.point[33:]
		keys = append(keys, map[string]string{
			"kid": signer.id, "use": "sig", "kty": "EC", "crv": "P-256", "alg": jwt.SigningMethodES256.Alg(),
			"x": base64.RawURLEncoding.EncodeToString(x), "y": base64.RawURLEncoding.EncodeToString(y),
		})
	}
	w.Header().Set("Content-Type", "application/jwk-set+json")
	// Only a caller that has gone can make it fail.
	_ = json.NewEncoder(w).Encode(map[string][]map[string]string{"keys": keys})
}
