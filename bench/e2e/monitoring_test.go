package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-lb/weir/bench/lab"
)

// startPrometheus scrapes the balancer's Weir and any other targets, and evaluates the alerts that are shipped.
func startPrometheus(t *testing.T, l *lab.Lab, others ...string) {
	t.Helper()
	dir := lab.TempDir(t)
	alerts, err := filepath.Abs("../../deploy/monitoring/alerts.yaml")
	lab.Check(t, err)
	targets := strings.Join(append(others, "127.0.0.1:9871"), "', '")
	l.Balancer.Start(t, "prometheus", "--web.listen-address=127.0.0.1:9090", "--storage.tsdb.path",
		dir+"/data", "--config.file", lab.WriteFile(t, dir+"/prometheus.yaml", `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [`+alerts+`]
scrape_configs: [{job_name: weir, static_configs: [{targets: ['`+targets+`']}]}]`))
}

// prometheusAnswers requires a query to have data, with all the parts.
func prometheusAnswers(t *testing.T, l *lab.Lab, query string, parts ...string) error {
	t.Helper()
	answer := request(t, l.Balancer.HTTP(lab.Patience), "GET",
		"http://127.0.0.1:9090/api/v1/query?query="+url.QueryEscape(query), func(*http.Request) {})
	return lab.Contains(query+": "+answer, append(parts, `"value":[`)...)
}

func TestPrometheusFindsDataForEveryPanelAndAlert(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{Backends: 1})
	dir := lab.TempDir(t)
	folder, err := filepath.Abs("../../deploy/monitoring")
	lab.Check(t, err)
	l.Balancer.Run(t, "promtool", "check", "rules", "--lint-fatal", folder+"/alerts.yaml")

	l.Backends[0].StopListening()
	l.Balancer.Run(t, "openssl", "genpkey", "-algorithm", "ed25519", "-out", dir+"/key")
	lab.WriteFile(t, dir+"/kubeconfig",
		"{current-context: a, contexts: [{name: a, context: {cluster: a}}], "+
			"clusters: [{name: a, cluster: {server: 'http://192.0.2.1:1'}}]}")
	l.Balancer.NewWeir(t, binary, file(fmt.Sprintf(`kubernetes: {kubeconfig: %s/kubeconfig}
flowSync: {peers: [192.0.2.1], keyFile: %[1]s/key}
bgp: {asn: 65001, peers: [{address: 192.0.2.1, asn: 65000}]}
vrrpInstances: [{id: 7, virtualIPAddresses: [{address: 192.0.2.99}]}]`, dir),
		tcpAndUDP(l.VIP, "", l.Backends...), vip(lab.OnLAN(101), "mode: dsr", l.Backends...))).Launch(t)
	startPrometheus(t, l, "127.0.0.1:1")
	answers := func(query string, parts ...string) {
		t.Helper()
		lab.Eventually(t, func() error { return prometheusAnswers(t, l, query, parts...) })
	}

	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	text, err := os.ReadFile(folder + "/dashboard.json")
	lab.Check(t, errors.Join(
		err,
		json.Unmarshal(text, &dashboard),
		lab.Equal("it has panels", len(dashboard.Panels) > 10, true)))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			var labels []string
			for _, name := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				labels = append(labels, `"`+name[1]+`":`)
			}
			answers(strings.NewReplacer("$instance", ".*", "$vip", ".*",
				"$__rate_interval", "1m").Replace(target.Expr), labels...)
		}
	}
	text, err = os.ReadFile(folder + "/alerts.yaml")
	lab.Check(t, err)
	for _, selector := range regexp.MustCompile(`weir_\w+(?:{\w+=~"(.*?)"})?`).FindAllStringSubmatch(string(text), -1) {
		answers(selector[0], strings.Split(strings.ReplaceAll(`:"`+selector[1], "|", `|:"`), "|")...)
	}
	answers("ALERTS", "WeirDown", "WeirNotReady", "WeirVIPHasNoBackend",
		"WeirBGPSessionDown", "WeirFlowSyncBehind", "WeirClusterNotFollowed")
}
