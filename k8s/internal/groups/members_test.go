package groups

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func TestMastersAndTheirSuccessorsAreEvenlySpread(t *testing.T) {
	even := func(names []string, counts map[string]int) bool {
		for _, name := range names {
			counts[name] += 0
		}
		all := slices.Collect(maps.Values(counts))
		return slices.Max(all)-slices.Min(all) <= 1
	}
	for n := 2; n <= 7; n++ {
		names := []string{"a", "b", "c", "d", "e", "f", "g"}[:n]
		s := make(masterCounts)
		masters := make(map[string]int)
		seconds := make(map[string]int)
		successors := make(map[string]map[string]int)
		for _, name := range names {
			successors[name] = make(map[string]int)
		}
		for groups := range 60 {
			order := s.order(names)
			masters[order[0]]++
			seconds[order[1]]++
			successors[order[0]][order[1]]++
			if !even(names, masters) || !even(names, seconds) || !even(order[1:], successors[order[0]]) ||
				!slices.Equal(slices.Sorted(slices.Values(order)), names) {
				t.Fatalf("%d appliances with %d groups: %v, then %v", n, groups+1, masters, successors)
			}
		}
	}
}

func TestTaints(t *testing.T) {
	added := metav1.NewTime(time.Unix(1000, 0))
	taint := func(key string, effect corev1.TaintEffect) corev1.Taint {
		return corev1.Taint{Key: key, Value: "v", Effect: effect, TimeAdded: &added}
	}
	for _, c := range []struct {
		taint      corev1.Taint
		toleration v1alpha1.Toleration
		want       time.Time
	}{
		{taint("k", "NoSchedule"), v1alpha1.Toleration{Key: "k", Value: "v"}, forever},
		{taint("k", "NoSchedule"), v1alpha1.Toleration{Key: "k", Value: "w"}, time.Time{}},
		{taint("k", "NoSchedule"), v1alpha1.Toleration{Key: "j", Operator: "Exists"}, time.Time{}},
		{taint("k", "NoSchedule"), v1alpha1.Toleration{Operator: "Exists", Effect: "NoExecute"}, time.Time{}},
		{taint("k", "NoSchedule"), v1alpha1.Toleration{Operator: "Exists", TolerationSeconds: new(int64(5))}, forever},
		{
			taint("k", "NoExecute"), v1alpha1.Toleration{Operator: "Exists", TolerationSeconds: new(int64(5))},
			added.Add(5 * time.Second),
		},
		{taint("k", "NoExecute"), v1alpha1.Toleration{Operator: "Exists", TolerationSeconds: new(int64(-5))}, added.Time},
		{taint("k", "PreferNoSchedule"), v1alpha1.Toleration{Key: "j"}, forever},
		{taint(corev1.TaintNodeUnreachable, "NoExecute"), v1alpha1.Toleration{Key: "j"}, forever},
		{taint(corev1.TaintNodeOutOfService, "NoExecute"), v1alpha1.Toleration{Key: "j"}, time.Time{}},
	} {
		if got := toleratedUntil(c.taint, []v1alpha1.Toleration{c.toleration}); !got.Equal(c.want) {
			t.Errorf("%s by %s: until %v", c.taint.ToString(), fmt.Sprint(c.toleration), got)
		}
	}
}
