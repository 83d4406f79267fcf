package admission

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"berth/internal/api/apifield"
	"berth/internal/api/certificates"
)

// signingRequests notes who asks for a certificate, and lets only those approve or sign it who may for its signer.
type signingRequests struct {
	authorizer authorizer.UnconditionalAuthorizer
}

func (signingRequests) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Update
}

func (signingRequests) Admit(_ context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	request, isRequest := write.GetObject().(*certificatesv1.CertificateSigningRequest)
	if !isRequest || write.GetOperation() != admission.Create {
		return nil
	}
	caller := write.GetUserInfo()
	request.Spec.Username = caller.GetName()
	request.Spec.UID = caller.GetUID()
	request.Spec.Groups = caller.GetGroups()
	request.Spec.Extra = map[string]certificatesv1.ExtraValue{}
	for key, values := range caller.GetExtra() {
		request.Spec.Extra[key] = values
	}
	return nil
}

func (s signingRequests) Validate(ctx context.Context, write admission.Attributes, _ admission.ObjectInterfaces) error {
	request, isRequest := write.GetObject().(*certificatesv1.CertificateSigningRequest)
	if !isRequest {
		return nil
	}
	old, isUpdate := write.GetOldObject().(*certificatesv1.CertificateSigningRequest)
	switch {
	case !isUpdate:
		parsed, err := certificates.Parse(request.Spec.Request)
		if err == nil && request.Spec.SignerName == certificatesv1.KubeAPIServerClientSignerName && slices.Contains(parsed.Subject.Organization, user.SystemPrivilegedGroup) {
			return forbid(write, errors.New("no certificate is signed for the group system:masters; bind the user to cluster-admin"))
		}
	case write.GetSubresource() == "approval":
		return s.require(ctx, write, "approve", old.Spec.SignerName)
	case !apifield.Equal(request.Status, old.Status):
		return s.require(ctx, write, "sign", old.Spec.SignerName)
	}
	return nil
}

func (s signingRequests) require(ctx context.Context, write admission.Attributes, verb, signer string) error {
	domain, _, _ := strings.Cut(signer, "/")
	for _, name := range []string{signer, domain + "/*"} {
		decision, _, err := s.authorizer.Authorize(ctx, authorizer.AttributesRecord{
			User: write.GetUserInfo(), Verb: verb, APIGroup: certificatesv1.GroupName, APIVersion: "*", Resource: "signers", Name: name, ResourceRequest: true,
		})
		if decision == authorizer.DecisionAllow {
			return nil
		}
		if err != nil {
			return fmt.Errorf("checking the right to %s: %w", verb, err)
		}
	}
	return forbid(write, fmt.Errorf("it takes the verb %s on the resource signers with the name %s", verb, signer))
}
