package groups

import (
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A Member is an appliance, whether it runs or not, so that one's failure moves only its own groups.
type Member struct {
	Name   string
	Labels labels.Set
	// Taints are its Node's. Each has its TimeAdded.
	Taints []corev1.Taint
}

// never is a time that no toleration outlasts.
var never = time.Unix(1<<40, 0)

// admits returns until when a member takes part, which is the zero time if it does not.
func (i Instance) admits(m Member) time.Time {
	if !labels.SelectorFromValidatedSet(i.Spec.NodeSelector).Matches(m.Labels) {
		return time.Time{}
	}
	until := never
	for _, taint := range m.Taints {
		if end := borne(taint, i.Spec.Tolerations); end.Before(until) {
			until = end
		}
	}
	return until
}

func borne(taint corev1.Taint, tolerations []v1alpha1.Toleration) time.Time {
	i := slices.IndexFunc(tolerations, func(t v1alpha1.Toleration) bool {
		return (t.Effect == "" || t.Effect == string(taint.Effect)) && (t.Key == "" || t.Key == taint.Key) && (t.Operator == "Exists" || t.Value == taint.Value)
	})
	switch {
	case i >= 0 && taint.Effect == corev1.TaintEffectNoExecute && tolerations[i].TolerationSeconds != nil:
		return taint.TimeAdded.Add(time.Duration(min(max(*tolerations[i].TolerationSeconds, 0), math.MaxInt32)) * time.Second)
	case i >= 0, taint.Effect == corev1.TaintEffectPreferNoSchedule:
		return never
	// Those of a cordon and of a Node's conditions, which VRRP judges better.
	case strings.HasPrefix(taint.Key, "node.kubernetes.io/") && taint.Key != corev1.TaintNodeOutOfService:
		return never
	}
	return time.Time{}
}

// A spreader orders the members of one group after another, so that a newer group never moves an older one.
type spreader map[string]int // how many groups each leads

// order makes the member with the fewest groups the master. Its groups fall to each of the others in turn.
func (s spreader) order(names []string) []string {
	if len(names) == 0 {
		return nil
	}
	first := 0
	for i, name := range names {
		if s[name] < s[names[first]] {
			first = i
		}
	}
	others := slices.Concat(names[first+1:], names[:first])
	turn := s[names[first]] % max(len(others), 1)
	s[names[first]]++
	return slices.Concat(names[first:first+1], others[turn:], others[:turn])
}

// priority is zero for a name that is not in the order. High ones take over sooner.
func priority(order []string, name string) int {
	rank := slices.Index(order, name)
	if rank < 0 {
		return 0
	}
	return max(250-rank*min(50, max(240/len(order), 1)), 3)
}

// Assign returns the groups as they are for one of the members, which are in the order of their
// names, and the time at which a toleration runs out, if any does.
func Assign(instances []Instance, members []Member, self string, now time.Time) (groups []Group, review time.Time) {
	led := make(spreader)
	for _, instance := range instances {
		var names []string
		for _, m := range members {
			until := instance.admits(m)
			if !until.After(now) {
				continue
			}
			if names = append(names, m.Name); until.Before(never) && (review.IsZero() || until.Before(review)) {
				review = until
			}
		}
		for _, g := range instance.Groups {
			g.Priority = priority(led.order(names), self)
			groups = append(groups, g)
		}
	}
	return groups, review
}
