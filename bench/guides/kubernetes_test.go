package guides

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/weir-lb/weir/bench/cluster"
	"github.com/weir-lb/weir/bench/lab"
)

// workload is a Deployment or a DaemonSet. The lab's cluster has no kubelets and no controller manager, so a workload
// starts nothing: the tests start the pods' programs, and write the EndpointSlice.
func workload(kind, namespace, name string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {namespace: %s, name: %s},
  spec: {selector: {matchLabels: {app: %[3]s}},
    template: {metadata: {labels: {app: %[3]s}}, spec: {containers: [{name: main, image: none}]}}}}`,
		kind, namespace, name)
}

// newCluster returns a cluster that runs the Deployment web, and an administrator's terminal that has the chart.
func newCluster(t *testing.T) (*cluster.Cluster, terminal) {
	t.Helper()
	c := cluster.New(t, binary, lab.Options{})
	node := c.AddNode(t)
	pods := lab.Switch{Host: node.Host}
	pod := pods.NewMachine(t, "web-1", lab.ParseAddrs("10.244.1.2", "fd00:244:0:1::2"), 1)
	pod.RouteVia(t, lab.ParseAddrs("10.244.1.1", "fd00:244:0:1::1"))
	serveWeb(t, pod, 8080)
	c.Apply(t, workload("Deployment", "default", "web"), fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1,
  kind: EndpointSlice, metadata: {name: web, labels: {kubernetes.io/service-name: web}}, addressType: IPv4,
  ports: [{name: "", port: 8080}], endpoints: [{addresses: [%s], nodeName: %s}]}`, pod.V4, node.Name))

	chart, err := filepath.Abs("../../deploy/helm/weir")
	lab.Check(t, err)
	admin := newTerminal(t, c.Control.Host)
	admin.run(fmt.Sprintf("install -D -m600 %s .kube/config\nhelm package --destination dist '%s'", c.Admin, chart))
	return c, admin
}

// startAppliance is the step of the Kubernetes guide that the guide to moving in refers to.
func startAppliance(t *testing.T, guide *page, c *cluster.Cluster, admin terminal) {
	t.Helper()
	lb := newTerminal(t, c.Balancer.Host)
	admin.run(guide.commands("appliance-kubeconfig"))
	admin.copyTo(lb, "kubeconfig")
	lb.save(guide.config())
	lb.start(guide.commands("weir run"))
	admin.expect(guide.example("kubectl get appliances"))
}

func TestKubernetes(t *testing.T) {
	t.Parallel()
	guide := follow(t, "kubernetes.md")
	c, admin := newCluster(t)

	admin.run(guide.commands("helm install"))
	c.StartController(t)
	startAppliance(t, guide, c, admin)
	admin.run(guide.commands("kubectl expose"))
	admin.expect(guide.example("kubectl get service"))
	newTerminal(t, c.Client.Host).expect(guide.example("curl"))

	spare := c.AddNode(t)
	c.Kubectl(t, "label", "node", spare.Name, "kubernetes.io/os=linux") // as its kubelet would
	admin.run(guide.commands("kubectl label"))
	const podSpec = "kubectl get -n weir-system daemonset/weir-appliance -o jsonpath={.spec.template.spec.%s}"
	selector := admin.run(fmt.Sprintf(podSpec, "nodeSelector"))
	tolerated := admin.run(fmt.Sprintf(podSpec, "tolerations[0].key"))
	node := c.Kubectl(t, "get", "node", spare.Name, "-o", "jsonpath={.metadata.labels} {.spec.taints}")
	lab.Check(t, lab.Contains(node, selector, fmt.Sprintf(`{"effect":"NoSchedule","key":%q}`, tolerated)))
}
