package k8s

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

func TestTheDoctorAsksForAllThatTheChartGrants(t *testing.T) {
	var role rbacv1.ClusterRole
	text, err := os.ReadFile("../deploy/helm/weir/rules/appliance.yaml")
	if err != nil || yaml.Unmarshal(text, &role) != nil {
		t.Fatal("cannot read the role: ", err)
	}
	expand := func(group string, resources, verbs []string) (list []string) {
		for _, resource := range resources {
			for _, verb := range verbs {
				list = append(list, fmt.Sprint(verb, " ", resource, ".", group))
			}
		}
		return list
	}
	granted, asked := []string{"get secrets."}, []string{}
	for _, r := range role.Rules {
		granted = append(granted, expand(r.APIGroups[0], r.Resources, r.Verbs)...)
	}
	for _, n := range (Options{Policies: true}).needs() {
		asked = append(asked, expand(n.group, strings.Fields(n.resources), strings.Fields(n.verbs))...)
	}
	if slices.Sort(granted); !slices.Equal(granted, slices.Sorted(slices.Values(asked))) {
		t.Errorf("the chart grants %q, and the doctor asks for %q", granted, asked)
	}
}
