package manifest

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Selector fails on a key that it does not know, since leaving that out would select more.
func (f *Field) Selector() *metav1.LabelSelector {
	s := &metav1.LabelSelector{MatchLabels: f.At("matchLabels").Pairs()}
	for _, e := range f.At("matchExpressions").Items() {
		r := metav1.LabelSelectorRequirement{
			Key:      e.At("key").Text(),
			Operator: metav1.LabelSelectorOperator(e.At("operator").OneOf("In", "NotIn", "Exists", "DoesNotExist")),
		}
		for _, v := range e.At("values").Items() {
			r.Values = append(r.Values, v.Text())
		}
		s.MatchExpressions = append(s.MatchExpressions, r)
	}
	if _, err := metav1.LabelSelectorAsSelector(s); err != nil {
		f.Fail(printable(err.Error()))
	}
	for _, child := range f.children {
		if !strings.EqualFold(child.Key, "matchLabels") && !strings.EqualFold(child.Key, "matchExpressions") {
			child.Fail("is not matchLabels or matchExpressions")
		}
	}
	return s
}

// OptionalSelector is Selector, but returns nil if f is missing.
func (f *Field) OptionalSelector() *metav1.LabelSelector {
	if !f.Exists() {
		return nil
	}
	return f.Selector()
}

// Selectors is Selector for each item of a list.
func (f *Field) Selectors() (list []*metav1.LabelSelector) {
	for _, item := range f.Items() {
		list = append(list, item.Selector())
	}
	return list
}
