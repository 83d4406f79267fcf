// Package flowcontrol has the defaults, validation and columns of the API group flowcontrol.apiserver.k8s.io.
package flowcontrol
