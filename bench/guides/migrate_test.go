package guides

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir-lb/weir/bench/cluster"
	"github.com/weir-lb/weir/bench/lab"
)

// installMetalLB makes the objects that MetalLB would have, with a Service that has its address from it.
func installMetalLB(t *testing.T, c *cluster.Cluster) {
	t.Helper()
	manifests := []string{
		"{apiVersion: v1, kind: Namespace, metadata: {name: metallb-system}}",
		workload("Deployment", "metallb-system", "controller"),
		workload("DaemonSet", "metallb-system", "speaker"),
		`{apiVersion: v1, kind: Service, metadata: {name: web},
  spec: {type: LoadBalancer, ports: [{port: 80, targetPort: 8080}]}}`,
	}
	for kind, plural := range map[string]string{
		"IPAddressPool": "ipaddresspools", "L2Advertisement": "l2advertisements", "Community": "communities",
		"BGPAdvertisement": "bgpadvertisements", "BGPPeer": "bgppeers", "BFDProfile": "bfdprofiles",
	} {
		manifests = append(manifests, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: %s.metallb.io}, spec: {group: metallb.io, scope: Namespaced, names: {plural: %[1]s, kind: %s},
    versions: [{name: v1beta1, served: true, storage: true,
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, plural, kind))
	}
	c.Apply(t, manifests...)
	c.Kubectl(t, "wait", "--for=condition=Established", "--all", "crds")
	c.Kubectl(t, "patch", "service/web", "--subresource=status",
		"--patch", `{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.100"}]}}}`)

	// The pool begins below the Service's address, so that a new allocation would give another.
	const object = "{apiVersion: metallb.io/v1beta1, metadata: {namespace: metallb-system, name: lan}, kind: %s}"
	lab.Eventually(t, func() error {
		return c.TryApply(t,
			fmt.Sprintf(object, "IPAddressPool, spec: {addresses: [192.0.2.90-192.0.2.150]}"),
			fmt.Sprintf(object, "L2Advertisement"))
	})
}

func TestMigrate(t *testing.T) {
	t.Parallel()
	guide := follow(t, "migrate.md")
	c, admin := newCluster(t)
	installMetalLB(t, c)
	expect := func(namespace, object, field, want string) {
		t.Helper()
		got := c.Kubectl(t, "get", "--namespace", namespace, object, "-o", "jsonpath={"+field+"}")
		lab.Check(t, lab.Equal(object+" "+field, strings.TrimSpace(got), want))
	}
	const address, selector = ".status.loadBalancer.ingress[*].ip", ".spec.template.spec.nodeSelector.*"

	admin.run(guide.commands("weir import"))
	admin.run(guide.commands("helm install"))
	expect(cluster.Namespace, "deployment/weir-controller", ".spec.replicas", "0")
	startAppliance(t, read(t, "kubernetes.md"), c, admin)
	admin.run(guide.commands("deployment/controller --replicas=0"))
	admin.run(guide.commands("helm upgrade"))
	expect(cluster.Namespace, "deployment/weir-controller", ".spec.replicas", "2")
	controller := c.StartController(t)
	admin.run(guide.commands(`"stopped": "true"`))
	expect("metallb-system", "daemonset/speaker", selector, "true")
	admin.run(guide.commands("kubectl wait"))
	newTerminal(t, c.Client.Host).expect(guide.example("curl"))
	expect("default", "service/web", address, "192.0.2.100")

	admin.run(guide.commands("deployment/weir-controller --replicas=0"))
	controller.Stop(t)
	admin.run(guide.commands("remove-finalizers"))
	expect("default", "service/web", ".metadata.finalizers", "")
	expect("default", "service/web", address, "192.0.2.100")
	expect("metallb-system", "daemonset/speaker", selector, "")
}
