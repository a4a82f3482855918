package migrate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// inNamespaces returns a selector of those namespaces. Without any, it selects none.
func inNamespaces(names ...string) *metav1.LabelSelector {
	r := metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: names}
	if len(names) == 0 {
		r.Operator = metav1.LabelSelectorOpDoesNotExist
	}
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{r}}
}

// selector fails on a key that it does not know, since leaving that out would select more.
func (f *field) selector() *metav1.LabelSelector {
	s := &metav1.LabelSelector{MatchLabels: f.at("matchLabels").pairs()}
	for _, e := range f.at("matchExpressions").items() {
		r := metav1.LabelSelectorRequirement{
			Key:      e.at("key").text(),
			Operator: metav1.LabelSelectorOperator(e.at("operator").oneOf("In", "NotIn", "Exists", "DoesNotExist")),
		}
		for _, v := range e.at("values").items() {
			r.Values = append(r.Values, v.text())
		}
		s.MatchExpressions = append(s.MatchExpressions, r)
	}
	if _, err := metav1.LabelSelectorAsSelector(s); err != nil {
		f.fail(printable(err.Error()))
	}
	for _, child := range f.children {
		if !strings.EqualFold(child.key, "matchLabels") && !strings.EqualFold(child.key, "matchExpressions") {
			child.fail("is not matchLabels or matchExpressions")
		}
	}
	return s
}

func (f *field) optionalSelector() *metav1.LabelSelector {
	if !f.exists() {
		return nil
	}
	return f.selector()
}

func (f *field) selectors() (list []*metav1.LabelSelector) {
	for _, item := range f.items() {
		list = append(list, item.selector())
	}
	return list
}

func matches(s *metav1.LabelSelector, set labels.Set) bool {
	selector, err := metav1.LabelSelectorAsSelector(s)
	return err == nil && selector.Matches(set)
}

func anyMatches(selectors []*metav1.LabelSelector, set labels.Set) bool {
	return slices.ContainsFunc(selectors, func(s *metav1.LabelSelector) bool { return matches(s, set) })
}

// labelList reads a list of "key: value", as Kube-OVN writes selectors.
func (f *field) labelList() map[string]string {
	pairs := make(map[string]string)
	for _, item := range f.items() {
		key, value, ok := strings.Cut(item.text(), ":")
		if !ok {
			item.fail(`is not a label such as "app: web"`)
		}
		pairs[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return pairs
}
