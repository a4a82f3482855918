package cluster_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/bench/cluster"
	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A holder has an appliance's credentials.
type holder struct {
	site
	kubeconfig string
	client     client.Client
}

func (s site) holder(kubeconfig string) holder {
	s.t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	lab.Check(s.t, err)
	config.Dial = s.Control.DialContext
	config.Proxy = cluster.NoProxy
	config.QPS = -1
	c, err := client.New(config, client.Options{
		Scheme: s.API.Scheme(),
		Mapper: s.API.RESTMapper(),
		Log:    logr.FromSlogHandler(slog.DiscardHandler),
	})
	lab.Check(s.t, err)
	return holder{s, kubeconfig, c}
}

func (h holder) object(name, spec string) *unstructured.Unstructured {
	return h.parse(resource("Appliance", name, spec))
}

func (h holder) patch(name, body string) error {
	return h.client.Patch(h.t.Context(), h.object(name, ""),
		client.RawPatch(types.MergePatchType, []byte(body)), client.DryRunAll)
}

func (h holder) patchStatus(name, body string) error {
	return h.client.Status().Patch(h.t.Context(), h.object(name, ""), client.RawPatch(types.MergePatchType, []byte(body)))
}

func (h holder) report(name string) error {
	return h.patchStatus(name, `{"status": {"version": "other"}}`)
}

func (h holder) serverSide(name, spec string) error {
	applied := client.ApplyConfigurationFromUnstructured(h.object(name, spec))
	return h.client.Apply(h.t.Context(), applied, client.FieldOwner("holder"), client.ForceOwnership)
}

func (h holder) list() error { return h.client.List(h.t.Context(), new(v1alpha1.ApplianceList)) }

func denied(t *testing.T, err error, words ...string) {
	t.Helper()
	lab.Check(t, lab.Contains(fmt.Sprint(err), words...))
}

func (s site) credentials(name string) holder {
	s.t.Helper()
	path := filepath.Join(lab.TempDir(s.t), "kubeconfig")
	s.Control.Run(s.t, binary+"-controller", "appliance-kubeconfig", "--kubeconfig", s.Admin, "--name", name, path)
	return s.holder(path)
}

// podCredentials returns those that the DaemonSet's pod has on a node.
func (s site) podCredentials(node string) holder {
	s.t.Helper()
	s.Apply(s.t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: weir, namespace: %s},
		spec: {nodeName: %s, serviceAccountName: weir-appliance, containers: [{name: c, image: c}]}}`,
		cluster.Namespace, node))
	token := s.Kubectl(s.t, "create", "token", "-n", cluster.Namespace,
		"weir-appliance", "--bound-object-kind=Pod", "--bound-object-name=weir")
	path := s.Account(s.t, "weir-appliance")
	s.Kubectl(s.t, "config", "set-credentials", "lab", "--token", strings.TrimSpace(token), "--kubeconfig", path)
	return s.holder(path)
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
	shared := s.holder(s.Account(t, "weir-appliance"))
	pod := s.podCredentials("node1")
	shared.start(s.Join(t, "old", lab.OnLAN(3), 1), "old")
	pod.start(s.Join(t, "pod", lab.OnLAN(4), 1), "node1")
	lab.Eventually(t, func() error { // the API server takes a moment to read the policy
		return lab.Contains(fmt.Sprint(shared.patch("old", `{"spec": {"drain": true}}`)), "cannot write spec")
	})
	own := s.credentials("lb-1")
	s.weir = own.start(s.Balancer, "lb-1")

	t.Log("None sets spec.drain or clears it, by any verb, nor has its object collected.")
	for name, h := range map[string]holder{"old": shared, "node1": pod, "lb-1": own} {
		lab.Check(t, h.report(name))
		denied(t, h.serverSide(name, "drain: true"), "cannot write spec")
		denied(t, h.patch(name,
			`{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "x", "uid": "x"}]}}`),
			"ownerReferences")
	}
	denied(t, shared.client.Create(t.Context(), s.parse(resource("Appliance", "new", "drain: true"))),
		"cannot write spec")
	denied(t, own.client.Update(t.Context(), own.object("lb-1", "drain: true")), "cannot update")
	s.Kubectl(t, "patch", "appliance", "lb-1", "--type=merge", "-p", `{"spec": {"drain": true}}`)
	s.appliance("lb-1", "Drained")
	denied(t, own.patch("lb-1", `{"spec": null}`), "cannot write spec")
	lab.Check(t, own.patchStatus("lb-1", `{"spec": {"drain": false}}`))
	lab.Check(t, lab.Equal("spec.drain", s.Kubectl(t, "get", "appliance", "lb-1", "-o=jsonpath={.spec.drain}"), "true"))
	s.Kubectl(t, "patch", "appliance", "lb-1", "--type=merge", "-p", `{"spec": null}`)
	s.appliance("lb-1", "Serving")

	t.Log("None writes another's.")
	denied(t, own.report("old"), "those of appliance lb-1")
	denied(t, own.serverSide("new", ""), "those of appliance lb-1")
	denied(t, pod.report("lb-1"), "those of appliance node1")
	denied(t, shared.report("lb-1"), "credentials of its own")
	denied(t, shared.patch("node1", `{"metadata": {"annotations": null}}`), "credentials of its own")
	denied(t, own.client.List(t.Context(), new(corev1.SecretList), client.InNamespace(cluster.Namespace)), "cannot list")

	t.Log("The command for a drain needs no such write.")
	s.weir.Run(t, "drain", "--force")
	s.appliance("lb-1", "Drained")

	t.Log("One appliance's credentials are revoked, and another's go on.")
	other := s.credentials("lb-2")
	s.Kubectl(t, "delete", "serviceaccount", "-n", cluster.Namespace, "weir-appliance-lb-1")
	lab.Eventually(t, func() error { return lab.Contains(fmt.Sprint(own.list()), "Unauthorized") })
	lab.Check(t, other.serverSide("lb-2", ""))

	t.Log("It names the cause, and takes up a renewed token by itself.")
	s.weir.Run(t, "undrain")
	lab.Eventually(t, func() error { return lab.Contains(s.weir.Output(), "they are revoked") })
	lab.Check(t, os.Rename(s.credentials("lb-1").kubeconfig, own.kubeconfig))
	s.appliance("lb-1", "Serving")

	t.Log("Credentials that cannot be written leave no account.")
	_, err := s.Control.Try(t, binary+"-controller", "appliance-kubeconfig", "--kubeconfig", s.Admin,
		"--name", "lb-4", filepath.Join(lab.TempDir(t), "missing", "kubeconfig"))
	lab.Check(t, lab.Equal("failed", err != nil, true))
	left := s.Kubectl(t, "get", "serviceaccount", "-n", cluster.Namespace, "weir-appliance-lb-4", "--ignore-not-found")
	lab.Check(t, lab.Equal("accounts", left, ""))
}

func TestCredentialsOutlastAnAPIServersLimitOnTokens(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, binary, lab.Options{}, "--service-account-max-token-expiration=1h")
	c.StartTokenController(t)
	c.Install(t, chart, "")
	own := site{tenant: newTenant(t, c, "")}.credentials("lb-1")
	lab.Check(t, own.serverSide("lb-1", ""))
	names := c.Kubectl(t, "get", "secrets", "-n", cluster.Namespace,
		"--field-selector=type=kubernetes.io/service-account-token", "-o=name")
	lab.Check(t, lab.Contains(names, "weir-token-"))
	c.Kubectl(t, "delete", "serviceaccount", "-n", cluster.Namespace, "weir-appliance-lb-1")
	lab.Eventually(t, func() error { return lab.Contains(fmt.Sprint(own.list()), "Unauthorized") })
}
