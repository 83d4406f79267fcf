// Package aggregation gives each ClusterRole that has an aggregationRule the rules of the roles that it selects.
package aggregation

import (
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"berth/controlplane/internal/apiserver/rbac"
	"berth/internal/api/apifield"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

type controller struct {
	roles *cache.Table[*rbacv1.ClusterRole]
}

// New returns the controller. It has one key for all roles, as any may be a part of any other.
func New(roles *cache.Table[*rbacv1.ClusterRole]) reconcile.Controller { return controller{roles} }

func (c controller) Watch(enqueue func(cache.Key)) {
	c.roles.Subscribe(func(_, _ *rbacv1.ClusterRole) { enqueue(cache.Key{}) })
}

func (c controller) Plan(cache.Key, time.Time, *reconcile.Failure) reconcile.Plan {
	all := c.roles.All()
	var writes []reconcile.Write
	for _, role := range all {
		if role.AggregationRule == nil {
			continue
		}
		if rules := rbac.AggregatedRules(role, all); !apifield.Equal(rules, role.Rules) {
			next := role.DeepCopy()
			next.Rules = rules
			writes = append(writes, reconcile.Write{Verb: reconcile.Update, Object: next})
		}
	}
	return reconcile.Do(writes...)
}
