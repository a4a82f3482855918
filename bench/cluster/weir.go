package cluster

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-lb/weir/bench/lab"
)

// Helm runs helm as the administrator, in the chart's namespace, and leaves nothing in the home folder.
func (c *Cluster) Helm(t lab.T, args ...string) string {
	t.Helper()
	command := []string{"HOME=" + c.dir, "helm", "--kubeconfig", c.Admin, "--namespace", Namespace}
	return c.Control.Run(t, "env", append(command, args...)...)
}

// Install installs or upgrades the chart at a path, with these values. Without kubelets, it runs nothing.
func (c *Cluster) Install(t lab.T, chart, values string) {
	t.Helper()
	c.Helm(t, "upgrade", "--install", "--create-namespace", "--values", c.write(t, "values.yaml", values), "weir", chart)
}

// Token returns a bearer token for an account of the chart.
func (c *Cluster) Token(t lab.T, account string) string {
	t.Helper()
	return strings.TrimSpace(c.Kubectl(t, "create", "token", "--namespace", Namespace, account))
}

// Account returns the path of a kubeconfig for an account of the chart.
func (c *Cluster) Account(t lab.T, account string) string {
	t.Helper()
	return c.kubeconfig(t, account+rand.Text(), c.Token(t, account), Namespace)
}

// StartController runs weir-controller with the chart's account and arguments, no listeners, and further arguments.
func (c *Cluster) StartController(t lab.T, args ...string) *lab.Process {
	t.Helper()
	charted := strings.Fields(c.Kubectl(t, "get", "--namespace", Namespace, "deployment/weir-controller",
		"-o", "jsonpath={.spec.template.spec.containers[0].args[*]}"))
	own := []string{"--metrics-listen=", "--health-listen=", "--kubeconfig", c.Account(t, "weir-controller")}
	p := c.Control.Start(t, c.weir+"-controller", slices.Concat(charted, own, args)...)
	t.Cleanup(func() {
		if strings.Contains(p.Output(), "panic") {
			t.Fatalf("the controller has panicked")
		}
	})
	return p
}

// File returns an appliance's file with the chart's account, further keys of kubernetes, and further lines.
func (c *Cluster) File(t lab.T, keys string, lines ...string) string {
	t.Helper()
	if c.appliance == "" {
		c.appliance = c.Account(t, "weir-appliance")
	}
	return fmt.Sprintf("interface: eth0\nname: lb-1\nkubernetes: {kubeconfig: %s, %s}\n%s\n",
		c.appliance, keys, strings.Join(lines, "\n"))
}

// NewWeir prepares an appliance on the balancer.
func (c *Cluster) NewWeir(t lab.T, file string) *lab.Weir {
	t.Helper()
	return c.Balancer.NewWeir(t, c.weir, file)
}
