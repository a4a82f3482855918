package cluster_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-lb/weir/bench/cluster"
	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A holder runs kubectl with an appliance's credentials.
type holder struct {
	site
	kubeconfig string
}

func (h holder) kubectl(args ...string) error {
	output, err := h.TryKubectl(h.t, append(args, "--kubeconfig", h.kubeconfig)...)
	if err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

func (h holder) file(manifest string) string {
	return lab.WriteFile(h.t, filepath.Join(lab.TempDir(h.t), "object.yaml"), manifest)
}

func (h holder) patch(name, body string, args ...string) error {
	return h.kubectl(append([]string{"patch", "appliance", name, "--type=merge", "-p", body, "--dry-run=server"}, args...)...)
}

func (h holder) serverSide(name, spec string) error {
	return h.kubectl("apply", "--server-side", "--force-conflicts", "--validate=false", "-f", h.file(resource("Appliance", name, spec)))
}

func (h holder) report(name string) error {
	return h.patch(name, `{"status": {"version": "other"}}`, "--subresource=status")
}

func denied(t *testing.T, err error, words ...string) {
	t.Helper()
	lab.Check(t, lab.Contains(fmt.Sprint(err), words...))
}

func (s site) credentials(name string) holder {
	s.t.Helper()
	path := filepath.Join(lab.TempDir(s.t), "kubeconfig")
	s.Control.Run(s.t, binary+"-controller", "appliance-kubeconfig", "--kubeconfig", s.Admin, "--name", name, path)
	return holder{s, path}
}

// podCredentials returns those that the DaemonSet's pod has on a node.
func (s site) podCredentials(node string) holder {
	s.t.Helper()
	s.Apply(s.t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: weir, namespace: %s},
		spec: {nodeName: %s, serviceAccountName: weir-appliance, containers: [{name: c, image: c}]}}`, cluster.Namespace, node))
	token := s.Kubectl(s.t, "create", "token", "-n", cluster.Namespace, "weir-appliance", "--bound-object-kind=Pod", "--bound-object-name=weir")
	path := s.Account(s.t, "weir-appliance")
	s.Kubectl(s.t, "config", "set-credentials", "lab", "--token", strings.TrimSpace(token), "--kubeconfig", path)
	return holder{s, path}
}

func (h holder) start(m lab.Machine, name string) *lab.Weir {
	h.t.Helper()
	file := fmt.Sprintf("{interface: eth0, name: %s, kubernetes: {kubeconfig: %s}}", name, h.kubeconfig)
	w := m.NewWeir(h.t, binary, file).Start(h.t)
	h.appliance(name, "Serving")
	return w
}

// appliance waits until its condition Ready has a reason.
func (x tenant) appliance(name, reason string) {
	x.t.Helper()
	lab.Eventually(x.t, func() error {
		var a v1alpha1.Appliance
		if err := x.get(name, &a); err != nil {
			return err
		}
		return says(a.Status.Conditions, "Ready", reason)
	})
}

func TestAnApplianceWritesOnlyItsOwnReport(t *testing.T) {
	s := newSite(t, lab.Options{}, "")
	shared, pod := holder{s, s.Account(t, "weir-appliance")}, s.podCredentials("node1")
	shared.start(s.Join(t, "old", lab.OnLAN(3), 1), "old")
	pod.start(s.Join(t, "pod", lab.OnLAN(4), 1), "node1")
	lab.Eventually(t, func() error { return lab.Contains(fmt.Sprint(shared.patch("old", `{"spec": {"drain": true}}`)), "spec") })
	own := s.credentials("lb-1")
	s.weir = own.start(s.Balancer, "lb-1")

	t.Log("None sets spec.drain or clears it, by any verb, nor has its object collected.")
	for name, h := range map[string]holder{"old": shared, "node1": pod, "lb-1": own} {
		lab.Check(t, h.report(name))
		denied(t, h.serverSide(name, "drain: true"), "cannot write spec")
		denied(t, h.patch(name, `{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "x", "uid": "x"}]}}`), "ownerReferences")
	}
	denied(t, shared.kubectl("create", "--validate=false", "-f", shared.file(resource("Appliance", "new", "drain: true"))), "cannot write spec")
	denied(t, own.kubectl("replace", "--validate=false", "-f", own.file(resource("Appliance", "lb-1", "drain: true"))), "orbidden")
	s.Kubectl(t, "patch", "appliance", "lb-1", "--type=merge", "-p", `{"spec": {"drain": true}}`)
	s.appliance("lb-1", "Drained")
	denied(t, own.patch("lb-1", `{"spec": null}`), "cannot write spec")
	lab.Check(t, own.kubectl("patch", "appliance", "lb-1", "--subresource=status", "--type=merge", "-p", `{"spec": {"drain": false}}`))
	lab.Check(t, lab.Equal("spec.drain", s.Kubectl(t, "get", "appliance", "lb-1", "-o=jsonpath={.spec.drain}"), "true"))
	s.Kubectl(t, "patch", "appliance", "lb-1", "--type=merge", "-p", `{"spec": null}`)
	s.appliance("lb-1", "Serving")

	t.Log("None writes another's.")
	denied(t, own.report("old"), "those of appliance lb-1")
	denied(t, own.serverSide("new", ""), "those of appliance lb-1")
	denied(t, pod.report("lb-1"), "those of appliance node1")
	denied(t, shared.report("lb-1"), "credentials of its own")
	denied(t, shared.patch("node1", `{"metadata": {"annotations": null}}`), "credentials of its own")
	denied(t, own.kubectl("get", "secrets"), "orbidden")

	t.Log("The command for a drain needs no such write.")
	s.weir.Run(t, "drain", "--force")
	s.appliance("lb-1", "Drained")

	t.Log("One appliance's credentials are revoked, and another's go on.")
	other := s.credentials("lb-2")
	s.Kubectl(t, "delete", "serviceaccount", "-n", cluster.Namespace, "weir-appliance-lb-1")
	lab.Eventually(t, func() error { return lab.Contains(fmt.Sprint(own.kubectl("get", "appliances")), "logged in") })
	lab.Check(t, other.serverSide("lb-2", ""))
}
