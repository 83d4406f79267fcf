package dynamicadmission

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
)

// blamingWrite learns from the audit annotations which mutating webhook was called last.
// The library does not name one whose patch cannot be applied.
type blamingWrite struct {
	admission.Attributes
	last string
}

func (w *blamingWrite) AddAnnotation(key, value string) error {
	var call mutating.MutationAuditAnnotation
	if strings.HasPrefix(key, mutating.MutationAuditAnnotationPrefix) && json.Unmarshal([]byte(value), &call) == nil {
		w.last = call.Webhook
	}
	return w.Attributes.AddAnnotation(key, value) //nolint:wrapcheck // It only passes the call on.
}

func (w *blamingWrite) blame(err error) error {
	failure, isStatus := errors.AsType[*apierrors.StatusError](err)
	if isStatus && w.last != "" && apierrors.IsInternalError(err) && !strings.Contains(err.Error(), `webhook "`) {
		failure.ErrStatus.Message += fmt.Sprintf(", in the patch of webhook %q", w.last)
	}
	return err
}
