// Package audit writes down who asked the API for what, as Kubernetes' policy file says.
package audit

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"gopkg.in/natefinch/lumberjack.v2"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	auditapi "k8s.io/apiserver/pkg/apis/audit"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/audit/policy"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"
	auditlog "k8s.io/apiserver/plugin/pkg/audit/log"
)

// Config holds the flags. Without a PolicyFile nothing is logged.
type Config struct {
	PolicyFile string
	// Path is "-" for the standard output.
	Path string
	// MaxSize is in megabytes, and MaxAge in days.
	MaxSize, MaxBackups, MaxAge int
}

// Log is an audit log. The zero value logs nothing.
type Log struct {
	sink   audit.Sink
	policy audit.PolicyRuleEvaluator
	file   io.Closer
}

// CheckPolicy reports what is wrong with a policy file.
func CheckPolicy(path string) error {
	_, err := loadPolicy(path)
	return err
}

func loadPolicy(path string) (*auditapi.Policy, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	// The library would drop a mistyped field, and a rule that loses a condition matches every request.
	decoded, _, err := serializer.NewCodecFactory(audit.Scheme, serializer.EnableStrict).UniversalDeserializer().Decode(content, nil, nil)
	if err != nil && !runtime.IsMissingKind(err) && !runtime.IsMissingVersion(err) && !runtime.IsNotRegisteredError(err) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if _, isPolicy := decoded.(*auditv1.Policy); !isPolicy {
		return nil, fmt.Errorf("%s must have apiVersion: audit.k8s.io/v1 and kind: Policy", path)
	}
	rules, err := policy.LoadPolicyFromBytes(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return rules, nil
}

// Open fails if the log cannot be written, as a server that is to be audited must not run without.
func Open(config Config) (Log, error) {
	if config.PolicyFile == "" {
		return Log{}, nil
	}
	rules, err := loadPolicy(config.PolicyFile)
	if err != nil {
		return Log{}, err
	}
	log := Log{policy: withoutSecrets{policy.NewPolicyRuleEvaluator(rules)}}
	var out io.Writer = os.Stdout
	if config.Path != "-" {
		file := &lumberjack.Logger{Filename: config.Path, MaxSize: config.MaxSize, MaxBackups: config.MaxBackups, MaxAge: config.MaxAge}
		if _, err := file.Write(nil); err != nil {
			return Log{}, errors.Join(fmt.Errorf("opening the audit log: %w; name a file that the server can write with --audit-log-path", err), file.Close())
		}
		out, log.file = file, file
	}
	log.sink = auditlog.NewBackend(out, auditlog.FormatJson, auditv1.SchemeGroupVersion)
	return log, nil
}

// Close closes the file.
func (l Log) Close() error {
	if l.file == nil {
		return nil
	}
	return l.file.Close() //nolint:wrapcheck // The error names the file.
}

// Requests is the filter for callers that are known.
func (l Log) Requests(next http.Handler, isLongRunning request.LongRunningRequestCheck) http.Handler {
	return filters.WithAudit(next, l.sink, l.policy, isLongRunning)
}

// FailedLogins is the filter for the others.
func (l Log) FailedLogins(next http.Handler) http.Handler {
	return filters.WithFailedAuthenticationAudit(next, l.sink, l.policy)
}

// withoutSecrets logs no body that holds a Secret or a token, whatever the policy says.
type withoutSecrets struct{ audit.PolicyRuleEvaluator }

func (w withoutSecrets) EvaluatePolicyRule(asked authorizer.Attributes) audit.RequestAuditConfig {
	config := w.PolicyRuleEvaluator.EvaluatePolicyRule(asked)
	isSecret := asked.GetResource() == "secrets" || asked.GetResource() == "tokenreviews" || asked.GetSubresource() == "token"
	if isSecret && auditapi.LevelMetadata.Less(config.Level) {
		config.Level = auditapi.LevelMetadata
	}
	return config
}
