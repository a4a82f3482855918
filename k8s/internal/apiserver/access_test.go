package apiserver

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
	text, err := os.ReadFile("../../../deploy/helm/weir/rules/appliance.yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &role)
	}
	if err != nil {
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
	granted := []string{"get secrets."} // by a Role of its own
	var asked []string
	for _, r := range role.Rules {
		granted = append(granted, expand(r.APIGroups[0], r.Resources, r.Verbs)...)
	}
	for _, n := range needs(true) {
		asked = append(asked, expand(n.group, strings.Fields(n.resources), strings.Fields(n.verbs))...)
	}
	slices.Sort(granted)
	slices.Sort(asked)
	if !slices.Equal(granted, asked) {
		t.Errorf("the chart grants %q, and the doctor asks for %q", granted, asked)
	}
}
