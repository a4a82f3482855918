//go:build kubelet

package cluster_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/cluster"
	"github.com/weir-lb/weir/bench/lab"
)

const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web},
  spec: {replicas: 3, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{
    name: web, image: "podserver:latest", imagePullPolicy: Never, args: ["-listen=:8080"],
    ports: [{name: http, containerPort: 8080}], readinessProbe: {httpGet: {port: http}, periodSeconds: 1},
    lifecycle: {preStop: {sleep: {seconds: 2}}}}]}}}}`

// A load makes a connection for each request, and so never tries one again.
type load struct {
	sync.Mutex
	answers  map[string]int // by pod
	failures []error
}

func (l *load) run(ctx context.Context, client *http.Client, url string) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		var pod []byte
		response, err := client.Get(url)
		if err == nil {
			pod, err = io.ReadAll(response.Body)
			_ = response.Body.Close()
		}
		l.Lock()
		if err != nil {
			l.failures = append(l.failures, err)
		} else {
			l.answers[string(pod)]++
		}
		l.Unlock()
	}
}

func (l *load) await(t *testing.T, pods int) {
	t.Helper()
	lab.Eventually(t, func() error {
		l.Lock()
		defer l.Unlock()
		return lab.Equal(fmt.Sprint("pods among ", l.answers, l.failures), len(l.answers), pods)
	})
}

// It follows docs/guides/kubernetes.md, with what "make dist" has built.
func TestKubeletsRollADeploymentWithNoFailedRequest(t *testing.T) {
	c := cluster.New(t, binary, lab.Options{})
	c.StartWorkloads(t)
	for range 2 {
		c.AddKubelet(t, "../../bin/podserver.tar", "../../dist/weir-controller-image.tar", "../../dist/weir-image.tar")
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Kubectl(t, "get", "-A", "nodes,pods,events"))
		}
	})
	packaged, _ := filepath.Glob("../../dist/weir-*.tgz")
	lab.Check(t, lab.Equal("packaged charts", len(packaged), 1))
	c.Install(t, packaged[0], onLink+"appliance: {external: {enabled: true}}")
	c.Kubectl(t, "rollout", "status", "--namespace", cluster.Namespace, "--timeout=100s", "deployment/weir-controller")

	kubeconfig := filepath.Join(lab.TempDir(t), "kubeconfig")
	c.Control.Run(t, binary+"-controller", "appliance-kubeconfig", "--kubeconfig", c.Admin, kubeconfig)
	c.NewWeir(t, fmt.Sprintf("{interface: eth0, name: lb-1, kubernetes: {kubeconfig: %s}}", kubeconfig)).Start(t)

	const spec = "selector: {app: web}, ports: [{port: 80, targetPort: http}], ipFamilyPolicy: RequireDualStack"
	c.Apply(t, deployment, service("pods", "", spec),
		policy("ports", "ports", "backends: nodePorts"), service("ports", "", spec+", externalTrafficPolicy: Local"),
		policy("dsr", "dsr", "mode: dsr"), service("dsr", "", spec+", externalTrafficPolicy: Local"))
	c.Kubectl(t, "rollout", "status", "--timeout=100s", "deployment/web")

	var (
		clients  sync.WaitGroup
		loads    = make(map[string]*load)
		client   = c.Client.HTTP(10 * time.Second)
		ctx, end = context.WithTimeout(t.Context(), 5*time.Minute)
	)
	defer end()
	for _, name := range []string{"pods", "ports", "dsr"} {
		for _, addr := range (tenant{c, t, "default"}).address(name).Both() {
			l, url := &load{answers: make(map[string]int)}, "http://"+web(addr).String()
			lab.Eventually(t, func() error {
				warm := &load{answers: make(map[string]int)}
				moment, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
				defer cancel()
				warm.run(moment, c.Client.HTTP(time.Second), url)
				return lab.Equal(fmt.Sprint(url, warm.failures), len(warm.answers) == 3 && len(warm.failures) == 0, true)
			})
			loads[name+" "+url] = l
			// The slow ones are still open when their pod is told to stop.
			for _, delay := range []string{"0s", "0s", "3s", "3s"} {
				clients.Go(func() { l.run(ctx, client, url+"?delay="+delay) })
			}
		}
	}
	for l := range maps.Values(loads) {
		l.await(t, 3)
	}

	c.Kubectl(t, "rollout", "restart", "--namespace", cluster.Namespace, "deployment/weir-controller")
	c.Kubectl(t, "rollout", "restart", "deployment/web")
	c.Kubectl(t, "rollout", "status", "--timeout=100s", "deployment/web")
	lab.Within(t, time.Minute, func() error {
		return lab.Equal("pods", strings.Count(c.Kubectl(t, "get", "pods"), "web-"), 3)
	})
	for l := range maps.Values(loads) {
		l.await(t, 6)
	}
	end()
	clients.Wait()
	for name, l := range loads {
		t.Log(name, l.answers)
		if len(l.failures) > 0 {
			t.Errorf("%s: %d requests failed: %v", name, len(l.failures), l.failures)
		}
	}

	image := c.Kubectl(t, "get", "--namespace", cluster.Namespace,
		"daemonset/weir-appliance", "-o=jsonpath={.spec.template.spec.containers[0].image}")
	c.Kubectl(t, "run", "--restart=Never", "--image", image, "version", "--", "version")
	c.Kubectl(t, "wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/version")
}
