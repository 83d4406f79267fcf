// Package refusal marks the errors of writes that were refused before they reached the store.
//
// A status code alone does not tell. A webhook can refuse with 500, which from the store means that the write
// may have taken effect, or with 409, which from the store means that the caller's copy is out of date.
package refusal

import (
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// cause is among the details of a marked error, so the mark also reaches a client over HTTP.
const cause metav1.CauseType = "WriteRefused"

// Mark returns the error as an API status with the same code and message, for which Is reports true. It keeps nil.
func Mark(err error) error {
	if err == nil || Is(err) {
		return err
	}
	status := metav1.Status{Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: err.Error()}
	var known apierrors.APIStatus
	if errors.As(err, &known) {
		original := known.Status()
		original.DeepCopyInto(&status)
	}
	if status.Details == nil {
		status.Details = &metav1.StatusDetails{}
	}
	status.Details.Causes = append(status.Details.Causes, metav1.StatusCause{Type: cause, Message: "the write was not attempted"})
	return &apierrors.StatusError{ErrStatus: status}
}

// Is reports whether a write was refused for certain: the error is marked, or has a code that can mean nothing else.
func Is(err error) bool {
	var known apierrors.APIStatus
	if !errors.As(err, &known) {
		return false
	}
	switch code := known.Status().Code; code {
	case http.StatusNotFound, http.StatusConflict, http.StatusRequestTimeout:
	default:
		if code < http.StatusInternalServerError {
			return true
		}
	}
	return apierrors.HasStatusCause(err, cause)
}

// IsStale reports whether the store has rejected a write because the object no longer is as the writer took it to be.
func IsStale(err error) bool {
	return !Is(err) && (apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err))
}
