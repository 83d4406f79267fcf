// Package accounts issues and checks the tokens of ServiceAccounts, and knows what each namespace has for them.
package accounts

import (
	"cmp"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Every namespace has a ServiceAccount and a ConfigMap of these names.
const (
	DefaultName = "default"
	RootCAName  = "kube-root-ca.crt"
)

// MountedTokenSeconds is the lifetime in the volume that admission adds. The odd number tells such a token from one that a user asks for.
const MountedTokenSeconds = 3607

// Named returns an account with no settings.
func Named(namespace, name string) *v1.ServiceAccount {
	return &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

// RootCA returns the ConfigMap by which a namespace's pods know the API server.
func RootCA(namespace string, caPEM []byte) *v1.ConfigMap {
	return &v1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: RootCAName},
		Data:       map[string]string{v1.ServiceAccountRootCAKey: string(caPEM)},
	}
}

// NameOf returns a pod's account. A pod from before there were accounts may name none.
func NameOf(spec *v1.PodSpec) string { return cmp.Or(spec.ServiceAccountName, DefaultName) }
