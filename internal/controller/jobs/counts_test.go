package jobs

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"berth/internal/controller/workload"
)

// chaos disturbs a Job, and keeps a count of its own.
type chaos struct {
	*world
	random    *rand.Rand
	succeeded int32
	// failures are by index.
	failures map[int]int32
}

func (c *chaos) disturb() {
	pods := c.Pods.All()
	c.now = c.now.Add(time.Minute)
	if len(pods) == 0 {
		return
	}
	pod := pods[c.random.IntN(len(pods))]
	action := c.random.IntN(5)
	// The Job has given up a pod without the finalizer.
	if counts := workload.Active(pod) && tracked(pod); counts && action < 3 {
		c.succeeded++
	} else if counts {
		c.failures[indexOf(c.job(), pod)]++
	}
	switch {
	case workload.Stopping(pod):
		c.exit(pod, 143)
	case pod.DeletionTimestamp != nil:
	case workload.Finished(pod) || action == 4:
		c.delete(pod)
	default:
		c.exit(pod, int32(action/3))
	}
}

// Pods end and are deleted between any two writes, and the controller can stop after any.
func TestCountsAreExactThroughDeletionsConflictsAndRestarts(t *testing.T) {
	rules := jobRules()
	for seed := range uint64(240) {
		random := rand.New(rand.NewPCG(seed, 0))
		spec := batchv1.JobSpec{Completions: new(1 + random.Int32N(6)), Parallelism: new(1 + random.Int32N(4)), BackoffLimit: new(int32(1000))}
		if seed%3 > 0 {
			spec.CompletionMode = new(batchv1.IndexedCompletion)
		}
		if seed%3 == 2 {
			spec.BackoffLimitPerIndex = new(random.Int32N(3))
		}
		if seed%2 == 0 {
			spec.PodReplacementPolicy = new(batchv1.Failed)
		}
		c := &chaos{world: newWorld(t, rules, spec), random: random, failures: map[int]int32{}}
		for step := 0; !hasCondition(&c.job().Status, batchv1.JobComplete, batchv1.JobFailed); step++ {
			if step == 2000 {
				t.Fatalf("seed %d: stuck at %s", seed, c.summary())
			}
			if spec.BackoffLimitPerIndex == nil && random.IntN(8) == 0 {
				c.edit(func(spec *batchv1.JobSpec) { spec.Suspend = new(random.IntN(3) == 0) })
			}
			writes := slices.Concat(c.plan().Stages...)
			c.disturb()
			for _, write := range writes {
				if random.IntN(3) == 0 {
					c.disturb()
				}
				if random.IntN(6) == 0 || !c.send(write) {
					break
				}
			}
			if len(c.active()) > int(*spec.Parallelism) {
				t.Fatalf("seed %d: %d pods are active", seed, len(c.active()))
			}
		}
		c.check(seed)
	}
}

func (c *chaos) check(seed uint64) {
	job := c.job()
	var failed int32
	var failedIndexes indexes
	for index, failures := range c.failures {
		limit := job.Spec.BackoffLimitPerIndex
		failed += failures
		if limit != nil && failures > *limit {
			failedIndexes = failedIndexes.with(index)
			if failures > *limit+1 {
				c.t.Fatalf("seed %d: index %d was tried %d times", seed, index, failures)
			}
		}
	}
	if job.Status.Succeeded != c.succeeded || job.Status.Failed != failed || int(c.succeeded)+failedIndexes.count() != completions(job) ||
		len(failedIndexes) > 0 && *job.Status.FailedIndexes != failedIndexes.String() || slices.ContainsFunc(c.Pods.All(), tracked) {
		c.t.Fatalf("seed %d: %s of %d, but %d succeeded and these failed: %v", seed, c.summary(), completions(job), c.succeeded, c.failures)
	}
}
