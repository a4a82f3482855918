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

// forever is a time that no toleration outlasts.
var forever = time.Unix(1<<40, 0)

// eligibleUntil returns until when a member takes part, which is the zero time if it does not.
func (i Instance) eligibleUntil(m Member) time.Time {
	if !labels.SelectorFromValidatedSet(i.Spec.NodeSelector).Matches(m.Labels) {
		return time.Time{}
	}
	until := forever
	for _, taint := range m.Taints {
		if end := toleratedUntil(taint, i.Spec.Tolerations); end.Before(until) {
			until = end
		}
	}
	return until
}

// toleratedUntil returns the zero time for a taint that is not tolerated at all.
func toleratedUntil(taint corev1.Taint, tolerations []v1alpha1.Toleration) time.Time {
	i := slices.IndexFunc(tolerations, func(t v1alpha1.Toleration) bool { return tolerates(t, taint) })
	switch {
	case i >= 0 && taint.Effect == corev1.TaintEffectNoExecute && tolerations[i].TolerationSeconds != nil:
		seconds := min(max(*tolerations[i].TolerationSeconds, 0), math.MaxInt32)
		return taint.TimeAdded.Add(time.Duration(seconds) * time.Second)
	case i >= 0, taint.Effect == corev1.TaintEffectPreferNoSchedule:
		return forever
	// These taints stand for a cordon or a Node's conditions, and VRRP knows better whether the appliance works.
	case strings.HasPrefix(taint.Key, "node.kubernetes.io/") && taint.Key != corev1.TaintNodeOutOfService:
		return forever
	}
	return time.Time{}
}

func tolerates(t v1alpha1.Toleration, taint corev1.Taint) bool {
	effect := t.Effect == "" || t.Effect == string(taint.Effect)
	key := t.Key == "" || t.Key == taint.Key
	value := t.Operator == "Exists" || t.Value == taint.Value
	return effect && key && value
}

// masterCounts has the number of groups of which each member is master.
// It orders the members of one group after another, so that a newer group never moves an older one.
type masterCounts map[string]int

// order makes the member with the fewest groups the master. Its groups fall to each of the others in turn.
func (s masterCounts) order(names []string) []string {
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

// lastResortPriority is below that of any rank.
const lastResortPriority = 2

// priority is zero for a name that is not in the order. High ones take over sooner.
func priority(order []string, name string) int {
	rank := slices.Index(order, name)
	if rank < 0 {
		return 0
	}
	step := min(max(240/len(order), 1), 50)
	return max(250-rank*step, lastResortPriority+1)
}

// Assign returns the groups as they are for one of the members, which are in the order of their
// names, and the time at which a toleration runs out, if any does.
func Assign(instances []Instance, members []Member, self string, now time.Time) (groups []Group, expiry time.Time) {
	masters := make(masterCounts)
	for _, instance := range instances {
		var names []string
		for _, m := range members {
			until := instance.eligibleUntil(m)
			if !until.After(now) {
				continue
			}
			names = append(names, m.Name)
			if until.Before(forever) && (expiry.IsZero() || until.Before(expiry)) {
				expiry = until
			}
		}
		for _, g := range instance.Groups {
			g.Priority = priority(masters.order(names), self)
			groups = append(groups, g)
		}
	}
	return groups, expiry
}
