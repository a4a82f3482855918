package migrate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-lb/weir/appliance/internal/manifest"
)

// inNamespaces returns a selector of those namespaces. Without any, it selects none.
func inNamespaces(names ...string) *metav1.LabelSelector {
	r := metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: names}
	if len(names) == 0 {
		r.Operator = metav1.LabelSelectorOpDoesNotExist
	}
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{r}}
}

func matches(s *metav1.LabelSelector, set labels.Set) bool {
	selector, err := metav1.LabelSelectorAsSelector(s)
	return err == nil && selector.Matches(set)
}

func anyMatches(selectors []*metav1.LabelSelector, set labels.Set) bool {
	return slices.ContainsFunc(selectors, func(s *metav1.LabelSelector) bool { return matches(s, set) })
}

// labelList reads a list of "key: value", as Kube-OVN writes selectors.
func labelList(f *manifest.Field) map[string]string {
	pairs := make(map[string]string)
	for _, item := range f.Items() {
		key, value, ok := strings.Cut(item.Text(), ":")
		if !ok {
			item.Fail(`is not a label such as "app: web"`)
		}
		pairs[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return pairs
}
