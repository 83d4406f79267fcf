package explain

import (
	"slices"
	"strings"

	"github.com/distribution/reference"

	"berth/internal/agent/timeline"
	"berth/lifecycle/internal/plan"
)

// PullFailure is the Failure of getting an image.
func PullFailure(in *Input, step plan.Step, retry plan.Retry) *timeline.Wait {
	image := plan.ImageOf(in.Pod, step.Container)
	if retry.Reason == plan.ReasonNeverPull {
		return stuck("waiting for image "+image+": "+retry.Err.Error(), "")
	}
	full, repository := image, image
	if named, err := reference.ParseDockerRef(image); err == nil {
		full, repository = named.String(), reference.Path(named)
	}
	// Each layer on the way names the image again.
	failure := strings.NewReplacer(
		"pulling "+full+": not found: ", "",
		"pulling "+full+": ", "",
		`failed to resolve reference "`+full+`": `, "",
		"Error response from daemon: ", "",
	).Replace(retry.Err.Error())
	// The name may hold any of the words that the help goes by.
	withoutName := strings.NewReplacer(full, "", "/"+repository, "", repository+",", "").Replace(failure)
	return until(stuck("waiting for image "+image+", whose pull failed: "+failure, helpAfterPull(withoutName)), retry.At, nextTry)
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
