package cluster_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-lb/weir/bench/cluster"
	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func fetch(t *testing.T, from lab.Machine, url string, parts ...string) {
	t.Helper()
	lab.Eventually(t, func() error {
		response, err := from.HTTP(lab.Patience).Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return lab.Contains(response.Status+"\n"+string(body), parts...)
	})
}

func (s site) fetch(path string, parts ...string) {
	s.t.Helper()
	fetch(s.t, s.Balancer, "http://127.0.0.1:9871"+path, parts...)
}

func TestVIPsOutlastTheControlPlane(t *testing.T) {
	s := newSite(t, lab.Options{}, "")
	controller := s.StartController(t)
	s.weir = s.NewWeir(t, s.File(t, "")).Start(t)
	vip := s.serve("web", "", dualStack, s.a, s.b)
	s.fetch("/metrics", "weir_kubernetes_connected 1", "weir_kubernetes_services 1")
	open := s.Client.Dial(t, "tcp", web(vip.V4))
	saved := filepath.Join(s.weir.StateDir, "cluster.json")

	t.Log("The API server dies, and then the appliance is killed and started again.")
	controller.Kill()
	s.APIServer.Kill()
	s.status("cannot reach the API server")
	s.fetch("/metrics", "weir_kubernetes_connected 0")
	s.fetch("/readyz", "200")
	open.Echo(t, 100)
	lab.Eventually(t, func() error {
		text, _ := os.ReadFile(saved)
		return lab.Contains(string(text), s.b.V4.String(), s.b.V6.String(), vip.V6.String())
	})
	info, err := os.Stat(saved)
	lab.Check(t, err)
	lab.Check(t, lab.Equal("mode", info.Mode(), 0o600))
	s.weir.Kill()
	s.Balancer.Sh(t, "ip route flush proto 119", "ip -6 route flush proto 119") // as a reboot would
	s.weir.Start(t)
	s.reachAll(vip, "a b")

	t.Log("It returns, and has news.")
	s.StartAPIServer(t)
	s.endpoints("web", ready(s.c))
	s.backends("web", "c healthy")
	s.fetch("/metrics", "weir_kubernetes_connected 1")

	t.Log("A watch is forbidden, which does not mean that there are no endpoints.")
	s.weir.Stop(t)
	s.forbid("weir-appliance", "endpointslices")
	s.weir.Launch(t)
	s.fetch("/readyz", "503", "may not list endpointslices")
	s.reachAll(vip, "c")
	s.Kubectl(t, "delete", "--namespace", cluster.Namespace, "rolebinding/weir-appliance")
	report, err := s.weir.Doctor(t)
	lab.Check(t, lab.Contains(fmt.Sprint(err, report), "exit status 1",
		"may not list or watch endpointslices", "may not get secrets"))
	for _, command := range lab.SuggestedCommands(report) {
		if strings.HasPrefix(command, "kubectl") {
			s.Control.Sh(t, "export HOME="+lab.TempDir(t)+" KUBECONFIG="+s.Admin, command)
		}
	}
	s.weir.AwaitReady(t)
	lab.Check(t, lab.Contains(s.weir.Run(t, "doctor"), "weir-appliance may do all"))

	t.Log("The pool and the chart go. The CRDs and the VIP stay, until one command lets the Service be deleted.")
	s.remove(pool("lan", "", ""))
	s.endpoints("web", ready(s.a))
	s.backends("web", "a healthy")
	s.Helm(t, "uninstall", "weir")
	s.weir.Stop(t)
	s.weir.Launch(t)
	s.status("credentials")
	s.reachAll(vip, "a")
	s.Kubectl(t, "get", "crd/addresspools.rivora.zyvor.dev")
	lab.Check(t, lab.Contains(s.Control.Run(t, binary+"-controller",
		"remove-finalizers", "--kubeconfig", s.Admin), "changed: 1"))
	s.remove(service("web", "", ""))
}

func TestAMissingCRDDisablesOnlyPolicies(t *testing.T) {
	s := newSite(t, lab.Options{}, "")
	s.Kubectl(t, "delete", "crd/servicepolicies.rivora.zyvor.dev")
	controller := s.StartController(t)
	s.weir = s.NewWeir(t, s.File(t, "")).Start(t)
	s.reachAll(s.serve("web", "", dualStack, s.a), "a")
	logs(t, controller, "ServicePolicy is disabled: the CRD is not installed")
	s.status("servicepolicies are disabled")

	s.Kubectl(t, "apply", "--server-side", "--force-conflicts", "-f", chart+"/crds")
	lab.Eventually(t, func() error { return s.try(policy("web", "web", "weights: {default: 7}")) })
	s.awaitWeight("web", 7)

	t.Log("An appliance that falls silent is shown as such.")
	lab.Eventually(t, func() error { return s.get("lb-1", new(v1alpha1.Appliance)) })
	s.weir.Kill()
	s.awaitAccepted("web", "Accepted")
	lab.Within(t, 3*lab.Patience, func() error {
		var a v1alpha1.Appliance
		lab.Check(t, s.get("lb-1", &a))
		return says(a.Status.Conditions, "Ready", "Silent")
	})
}
