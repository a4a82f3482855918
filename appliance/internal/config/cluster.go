package config

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// Kubernetes is the part of that key which a reload cannot change.
type Kubernetes struct {
	Enabled    bool
	Kubeconfig string // empty inside a pod
	Namespace  string // of the Secrets; empty for the account's
	Policies   bool
}

func readKubernetes(v value, f *File) {
	f.Kubernetes = Kubernetes{Enabled: true, Policies: true}
	f.Cluster = k8s.Settings{Class: v1alpha1.DefaultClass, Probes: true, PodRoutes: true}
	given := v.fields(keys{
		"kubeconfig":        into(&f.Kubernetes.Kubeconfig, text),
		"servicePolicy":     into(&f.Kubernetes.Policies, boolean),
		"loadBalancerClass": into(&f.Cluster.Class, qualifiedName),
		"backendCIDRs":      listInto(&f.Cluster.BackendCIDRs, subnet),
		"probes":            into(&f.Cluster.Probes, boolean),
		"podRoutes":         into(&f.Cluster.PodRoutes, boolean),
		"namespace":         into(&f.Kubernetes.Namespace, namespace),
		"allowedCommunities": func(v value) {
			f.Cluster.AllowedCommunities = []model.Community{} // an empty list allows none
			listInto(&f.Cluster.AllowedCommunities, model.ParseCommunity)(v)
		},
	})
	if given["backendCIDRs"] && len(f.Cluster.BackendCIDRs) == 0 {
		v.report(v.key("backendCIDRs"), ambiguous)
	}
}

func qualifiedName(s string) (string, error) {
	if len(content.IsLabelKey(s)) > 0 {
		return "", errors.New("is not a name such as rack or example.org/rack")
	}
	return s, nil
}

func namespace(s string) (string, error) {
	if s = strings.ToLower(s); len(content.IsDNS1123Label(s)) > 0 {
		return "", errors.New("is not the name of a namespace")
	}
	return s, nil
}

func labelValue(s string) (string, error) {
	if len(content.IsLabelValue(s)) > 0 {
		return "", errors.New("is not a label's value: up to 63 letters and digits, with - _ . between them")
	}
	return s, nil
}

func readLabels(v value) map[string]string {
	if v.node.Kind != yaml.MappingNode {
		v.fail("must be a mapping, such as {rack: a}")
		return nil
	}
	labels := make(map[string]string)
	for i := 0; i < len(v.node.Content) && v.spend(1); i += 2 {
		var name, label string
		path, line := fmt.Sprintf("%s[%d]", v.path, i/2), v.node.Content[i].Line
		into(&name, qualifiedName)(v.child(path, line, v.node.Content[i]))
		into(&label, labelValue)(v.child(path, line, v.node.Content[i+1]))
		if _, twice := labels[name]; twice {
			v.report(path, name+" is listed twice")
		}
		labels[name] = label
	}
	return labels
}

// CheckName says why an Appliance object could not have this name. Letter case does not matter.
func CheckName(name string) error {
	if len(content.IsDNS1123Subdomain(strings.ToLower(name))) > 0 {
		return fmt.Errorf("%s cannot name an Appliance in the cluster; use letters, digits, dots and dashes", quote(name))
	}
	return nil
}
