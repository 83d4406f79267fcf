package core

import (
	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// ServiceAccounts returns the catalogue entry.
func ServiceAccounts() catalog.Resource {
	type account = *v1.ServiceAccount
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("serviceaccounts"),
		Kind:                 "ServiceAccount",
		ShortNames:           []string{"sa"},
		Namespaced:           true,
		UnconditionalUpdate:  true,
		ReturnDeletedObject:  true,
		Policy:               true,
	}, &v1.ServiceAccount{}, &v1.ServiceAccountList{}, catalog.Rules[account]{
		ValidateName:  apivalidation.ValidateServiceAccountName,
		PrepareCreate: keepSecretNames,
		PrepareUpdate: func(next, _ account) { keepSecretNames(next) },
		Columns: []columns.Column[account]{
			columns.Name[account](),
			columns.Count("Secrets", "How many Secrets it lists.", func(a account) int32 { return int32(len(a.Secrets)) }).DeclaredString(),
			columns.Age[account](),
		},
	})
}

// keepSecretNames drops the rest of each reference, as the Secrets can only be in the account's own namespace.
func keepSecretNames(account *v1.ServiceAccount) {
	for i, secret := range account.Secrets {
		account.Secrets[i] = v1.ObjectReference{Name: secret.Name}
	}
}
