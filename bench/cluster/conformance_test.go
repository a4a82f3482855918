//go:build kubelet

package cluster_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gw "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/apis/v1alpha2"
	"sigs.k8s.io/gateway-api/apis/v1beta1"
	"sigs.k8s.io/gateway-api/conformance"
	"sigs.k8s.io/gateway-api/conformance/tests"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"

	"github.com/weir-lb/weir/bench/cluster"
	"github.com/weir-lb/weir/bench/lab"
)

const suiteVariable = "WEIR_CONFORMANCE_KUBECONFIG"

// The suite dials from wherever it runs, so this test starts itself again on the lab's client.
func TestKubeletsPassTheConformanceTestsOfTCPAndUDPRoutes(t *testing.T) {
	if kubeconfig := os.Getenv(suiteVariable); kubeconfig != "" {
		runSuite(t, kubeconfig)
		return
	}
	c := cluster.New(t, binary, lab.Options{})
	c.StartWorkloads(t)
	c.AddKubelet(t, "../../bin/podserver.tar", "../../bin/l4server.tar")
	c.Install(t, chart, onLink+"controller: {replicas: 0}")
	installGatewayAPI(t, c)
	c.StartController(t)
	c.NewWeir(t, c.File(t, "")).Start(t)
	c.Apply(t, gatewayClass("weir", "rivora.zyvor.dev/weir"))
	c.Kubectl(t, "wait", "--for=condition=Accepted", "gatewayclass/weir")

	p := c.Client.Start(t, "env", suiteVariable+"="+c.Admin, os.Args[0],
		"-test.v", "-test.timeout=10m", "-test.run=^"+t.Name()+"$")
	lab.Within(t, 11*time.Minute, func() error { return lab.Equal("the suite has ended", p.Exited(), true) })
	lab.Check(t, p.Wait())
	manual, err := os.ReadFile("../../docs/gateway-api.md")
	lab.Check(t, err)
	results := regexp.MustCompile(`--- (PASS|SKIP): `+t.Name()+`/(\w+) `).FindAllStringSubmatch(p.Output(), -1)
	lab.Check(t, lab.Equal("tests", len(results), 17))
	for _, r := range results {
		row := fmt.Sprintf("| %s | %s", r[2], map[string]string{"PASS": "Passes", "SKIP": "Skipped"}[r[1]])
		if !strings.Contains(string(manual), row) {
			t.Errorf("the manual lacks %s", row)
		}
	}
}

func runSuite(t *testing.T, kubeconfig string) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	lab.Check(t, err)
	config.QPS = -1
	config.Proxy = cluster.NoProxy
	api, err := client.New(config, client.Options{})
	lab.Check(t, err)
	lab.Check(t, errors.Join(
		gw.Install(api.Scheme()),
		v1beta1.Install(api.Scheme()),
		v1alpha2.Install(api.Scheme()),
		apiextensions.AddToScheme(api.Scheme())))

	chosen := slices.DeleteFunc(slices.Clone(tests.ConformanceTests), func(test suite.ConformanceTest) bool {
		return !strings.HasPrefix(test.ShortName, "TCPRoute") && !strings.HasPrefix(test.ShortName, "UDPRoute")
	})
	manifests := make(fstest.MapFS)
	for _, test := range chosen {
		for _, path := range test.Manifests {
			text, err := conformance.Manifests.ReadFile(path)
			lab.Check(t, err)
			manifests[path] = &fstest.MapFile{
				Data: regexp.MustCompile(`image: \S+`).ReplaceAll(text, []byte("image: l4server:latest")),
			}
		}
	}
	s, err := suite.NewConformanceTestSuite(suite.ConformanceOptions{
		ConfigurableOptions: suite.ConfigurableOptions{
			GatewayClassName:     "weir",
			CleanupTestResources: true,
			SkipTests:            []string{"TCPRouteInvalidNonTCPListener"},
		},
		Client: api, Clientset: kubernetes.NewForConfigOrDie(config), RestConfig: config,
		BaseManifests: "conformance-base.yaml", ManifestFS: []fs.FS{manifests, os.DirFS("testdata")},
	})
	lab.Check(t, err)
	s.Setup(t, chosen)
	lab.Check(t, s.Run(t, chosen))
}
