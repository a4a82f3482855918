package cluster_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/bench/cluster"
	"github.com/weir-lb/weir/bench/lab"
)

// capabilities returns a container's, as setpriv takes them.
func capabilities(container corev1.Container) string {
	list := "-all"
	for _, c := range container.SecurityContext.Capabilities.Add {
		list += ",+" + strings.ToLower(string(c))
	}
	return list
}

func TestChart(t *testing.T) {
	s := newSite(t, lab.Options{}, "servicePolicy: {enabled: false}\nappliance: {daemonSet: {config: {maxFlows: 1000000}}}")
	s.StartController(t)

	// A pod in the lab cannot create BPF maps, so this gives the process what its pod would have.
	s.story("the DaemonSet's file, arguments, capabilities and account are enough", func(t *testing.T, s site) {
		var (
			set    appsv1.DaemonSet
			config corev1.ConfigMap
			key    = client.ObjectKey{Namespace: cluster.Namespace, Name: "weir-appliance"}
		)
		lab.Check(t, s.API.Get(context.Background(), key, &set))
		lab.Check(t, s.API.Get(context.Background(), key, &config))
		container, dir := set.Spec.Template.Spec.Containers[0], lab.TempDir(t)
		lab.Check(t, lab.Equal("privileged", container.SecurityContext.Privileged, nil))
		lab.WriteFile(t, filepath.Join(dir, "token"), s.Token(t, set.Spec.Template.Spec.ServiceAccountName))

		s.weir = s.NewWeir(t, config.Data["weir.yaml"])
		args := strings.NewReplacer("/etc/weir/weir.yaml", s.weir.Config, "$(NODE_NAME)", "edge-1").Replace(strings.Join(container.Args[1:], " "))
		s.weir.Launch(t, "unshare", "--mount", "sh", "-ec", fmt.Sprintf(`
			mount -t tmpfs none /run
			mkdir %s
			mount -t bpf bpf %[1]s
			mkdir -p /run/secrets/kubernetes.io/serviceaccount
			cp %s/token /run/secrets/kubernetes.io/serviceaccount
			cp %s /run/secrets/kubernetes.io/serviceaccount/ca.crt
			export KUBERNETES_SERVICE_HOST=%s KUBERNETES_SERVICE_PORT=6443
			exec setpriv --no-new-privs --bounding-set %s "$@" %s`, container.VolumeMounts[2].MountPath, dir, s.CA(), s.Control.V4, capabilities(container), args), "sh").AwaitReady(t)

		s.apply(policy("disabled", "web", "mode: dsr"))
		s.reachAll(s.serve("web", "", dualStack, s.a, s.b), "a b")
		lab.Check(t, lab.Contains(s.Kubectl(t, "get", "appliances"), "edge-1"))
		_, err := os.Stat(fmt.Sprintf("/proc/%d/root/run/bpf/weir/weir_flow_slots", s.weir.PID()))
		lab.Check(t, err)
	})

	s.story("rendering it again changes nothing", func(t *testing.T, s site) {
		s.counts("lan", 0, 100+0x9a-2)
		lab.Check(t, lab.Equal("output", s.Helm(t, "template", "weir", chart), s.Helm(t, "template", "weir", chart)))
		versions := func() string {
			return s.Kubectl(t, "get", "--namespace", cluster.Namespace, "deployments,daemonsets,configmaps,poddisruptionbudgets,addresspools,clusterroles",
				"--selector=app.kubernetes.io/name=weir", "-o=jsonpath={.items[*].metadata.resourceVersion}")
		}
		before := versions()
		s.Helm(t, "upgrade", "--reuse-values", "weir", chart)
		lab.Check(t, lab.Equal("versions", versions(), before))
	})

	s.story("its accounts can do no more than they need", func(t *testing.T, s site) {
		for _, forbidden := range []string{
			"controller update services", "controller get secrets", "controller patch addresspools", "controller list servicepolicies",
			"appliance get secrets", "appliance patch services --subresource=status", "appliance patch nodes", "appliance delete appliances",
		} {
			words := strings.Fields(forbidden)
			output, _ := s.TryKubectl(t, append([]string{"auth", "can-i", "-A", "--as=system:serviceaccount:" + cluster.Namespace + ":weir-" + words[0]}, words[1:]...)...)
			lab.Check(t, lab.Equal(forbidden, strings.TrimSpace(output), "no"))
		}
	})

	s.story("the express lane brings its capability", func(t *testing.T, s site) {
		lab.Check(t, lab.Contains(s.Helm(t, "template", "--set=appliance.daemonSet.express=true", chart), "express: true", "PERFMON"))
		lab.Check(t, lab.Equal("granted without it", strings.Contains(s.Helm(t, "template", chart), "PERFMON"), false))
	})

	s.story("wrong values are refused by name", func(t *testing.T, s site) {
		for value, words := range map[string]string{
			"mode=tunnel": "mode", "bakends=pods": "bakends", "pools.lan.autoAssign=true": "addresses", "appliance.daemonSet.config.stateDir=/x": "set by the chart",
			"appliance.daemonSet.config.bgp.peers[0].password=x": "passwordSecretRef", "vrrp.id=256": "vrrp", "decap.enabled=true": "decap.sources is required",
		} {
			output, err := s.Control.Try(t, "helm", "template", "--kube-version=1.34.3", "--set", value, chart)
			lab.Check(t, lab.Contains(fmt.Sprint(err, output), "exit status 1", words))
		}
	})
}
