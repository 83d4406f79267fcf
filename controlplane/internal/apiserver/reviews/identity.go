package reviews

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
)

func (a API) reviewToken(ctx context.Context, review *authenticationv1.TokenReview) error {
	if review.Spec.Token == "" {
		return apierrors.NewBadRequest("spec.token is required")
	}
	if len(review.Spec.Audiences) > 0 {
		ctx = authenticator.WithAudiences(ctx, review.Spec.Audiences)
	}
	response, known, err := a.Tokens.AuthenticateToken(ctx, review.Spec.Token)
	switch {
	case err != nil:
		review.Status = authenticationv1.TokenReviewStatus{Error: err.Error()}
	case !known:
		review.Status = authenticationv1.TokenReviewStatus{Error: "invalid bearer token"}
	default:
		review.Status = authenticationv1.TokenReviewStatus{Authenticated: true, User: userInfo(response.User), Audiences: response.Audiences}
		if len(response.Audiences) == 0 {
			review.Status.Audiences = []string{a.Audience}
		}
	}
	return nil
}

func reviewSelf(ctx context.Context, review *authenticationv1.SelfSubjectReview) error {
	caller, _ := request.UserFrom(ctx)
	review.CreationTimestamp = metav1.Now()
	review.Status.UserInfo = userInfo(caller)
	return nil
}

func userInfo(caller user.Info) authenticationv1.UserInfo {
	info := authenticationv1.UserInfo{Username: caller.GetName(), UID: caller.GetUID(), Groups: caller.GetGroups(), Extra: map[string]authenticationv1.ExtraValue{}}
	for key, values := range caller.GetExtra() {
		info.Extra[key] = values
	}
	return info
}
