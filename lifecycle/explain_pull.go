package lifecycle

import (
	"slices"
	"strings"

	"github.com/distribution/reference"
)

func pullTrouble(image, failure string) verdict {
	full, repository := image, image
	if named, err := reference.ParseDockerRef(image); err == nil {
		full, repository = named.String(), reference.Path(named)
	}
	// Each layer on the way names the image again.
	failure = strings.NewReplacer(
		"pulling "+full+": not found: ", "", "pulling "+full+": ", "", `failed to resolve reference "`+full+`": `, "", "Error response from daemon: ", "",
	).Replace(failure)
	// The name may hold any of the words that the help goes by.
	return trouble("waiting for image "+image+", whose pull failed: "+failure, helpAfterPull(strings.NewReplacer(full, "", "/"+repository, "", repository+",", "").Replace(failure)))
}

// helpAfterPull goes by the words of the failure, as Docker passes on nothing else.
func helpAfterPull(failure string) string {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(failure), word) })
	}
	switch {
	case has("x509", "certificate"):
		return "put the registry's CA in /etc/docker/certs.d/HOST/ca.crt"
	case has("toomanyrequests", "too many requests"):
		return "log in to the registry, or use a mirror"
	case has("unauthorized", "denied", "forbidden", "authoriz", "credentials"):
		return "check the image's name, and the login in imagePullSecrets"
	case has("no space left"):
		return "free some disk space"
	case has("no such host", "dial tcp", "timeout", "no data for", "connection re"):
		return "check that the node reaches the registry, or import the image from an archive"
	case has("not found", "unknown"):
		return "check the image's name and tag"
	}
	return "check the registry, or import the image from an archive"
}
