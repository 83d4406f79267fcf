package simulation

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/internal/controller/cache"
	"berth/internal/controller/deployments"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/replicasets"
)

// rollouts is a Deployment that its user keeps editing.
type rollouts struct {
	*world
	checker checker
}

func webMeta() metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: "web"} }

func webSelector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
}

func webTemplate(image string) v1.PodTemplateSpec {
	return v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: webSelector().MatchLabels}, Spec: v1.PodSpec{Containers: []v1.Container{{Name: "web", Image: image}}}}
}

func beginRollouts(w *world) scenario {
	d := &appsv1.Deployment{ObjectMeta: webMeta(), Spec: appsv1.DeploymentSpec{
		Replicas: new(1 + w.random.Int32N(6)), Selector: webSelector(), RevisionHistoryLimit: new(w.random.Int32N(3)),
		MinReadySeconds: w.random.Int32N(4) / 3, Template: webTemplate("v0"),
	}}
	d.Spec.Strategy = w.rollingStrategy()
	if w.chance(0.15) {
		d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	}
	w.act(reconcile.Create, d)
	r := &rollouts{world: w}
	r.checker.reset(w.deployment())
	return r
}

func (w *world) rollingStrategy() appsv1.DeploymentStrategy {
	some := []intstr.IntOrString{intstr.FromInt32(1), intstr.FromInt32(2), intstr.FromString("25%"), intstr.FromString("100%")}
	surge := pick(w, some...)
	unavailable := pick(w, some...)
	*pick(w, &surge, &unavailable, &unavailable, new(intstr.IntOrString)) = intstr.FromInt32(0)
	return appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: &surge, MaxUnavailable: &unavailable}}
}

func (w *world) deployment() *appsv1.Deployment {
	return w.store.objects["Deployment"]["web"].(*appsv1.Deployment)
}

func (*rollouts) kinds() []string { return []string{"Deployment", "ReplicaSet", "Pod"} }

func (*rollouts) controllers(state *cache.State, suffix func() string) []reconcile.Controller {
	return []reconcile.Controller{replicasets.ForReplicaSets(state, suffix), deployments.New(state)}
}

func (r *rollouts) edit(change func(*appsv1.DeploymentSpec)) {
	d := r.deployment().DeepCopy()
	change(&d.Spec)
	r.act(reconcile.Update, d)
	r.checker.allow(d)
}

func (r *rollouts) userActs() {
	r.edit(func(spec *appsv1.DeploymentSpec) {
		switch choice := r.random.IntN(10); {
		case choice < 2:
			spec.Paused = !spec.Paused && choice == 0
		case choice < 5 && !r.steady:
			spec.Replicas = new(r.random.Int32N(8))
		case choice == 5 && !r.steady && spec.Strategy.RollingUpdate != nil:
			spec.Strategy = r.rollingStrategy()
		default:
			spec.Template.Spec.Containers[0].Image = pick(r.world, "v0", "v1", "v2", "v3", brokenImage)
		}
	})
}

func (r *rollouts) moves() []func() { return r.nodeMoves() }

func (r *rollouts) lose() { r.checker.losses += r.losePod() }

func (r *rollouts) afterWrite(write reconcile.Write, before cache.Object) {
	if pod, isPod := write.Object.(*v1.Pod); isPod {
		was, _ := before.(*v1.Pod)
		r.report(r.checker.afterWrite(r.world, write.Verb, pod, was))
	}
}

func (r *rollouts) atRest() { r.checker.atRest(r.world) }

func (r *rollouts) mend() {
	r.edit(func(spec *appsv1.DeploymentSpec) {
		spec.Paused = false
		mendImage(&spec.Template)
	})
}

func mendImage(template *v1.PodTemplateSpec) {
	if template.Spec.Containers[0].Image == brokenImage {
		template.Spec.Containers[0].Image = "mended"
	}
}

// horizon leaves out what lies minutes ahead, which is only a progress deadline.
func (r *rollouts) horizon() time.Time { return r.now.Add(2 * time.Minute) }

func (r *rollouts) converged() error { return converged(r.world) }
