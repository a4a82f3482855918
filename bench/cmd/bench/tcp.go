package main

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

const serverPort = 8000

// A line is a client, a contender and a server, joined by two veth pairs.
type line struct {
	client, server *lab.Host
	target         netip.AddrPort
	forwarder      tasks
}

// With threaded set, each side's receive work is charged to its own CPU. That costs
// segmentation offload, so it suits small packets only.
func newLine(t lab.T, c contender, threaded bool) *line {
	middle := lab.NewHost(t, "forwarder")
	client := newPort(lab.NewHost(t, "client"))
	outer, inner := newPort(middle), newPort(middle)
	server := newPort(lab.NewHost(t, "server"))
	lab.Connect(t, client, outer, 1)
	lab.Connect(t, inner, server, 1)
	client.Assign(t, lab.Outside(2))
	outer.Assign(t, lab.Outside(1))
	inner.Assign(t, lab.OnLAN(2))
	backends := serverAddrs(t, server, vips.V4, 0)
	client.RouteVia(t, lab.Outside(1))
	server.Sh(t, fmt.Sprint("ip route add default via ", lab.OnLAN(2).V4))
	client.Sysctl(t, "ipv4/tcp_tw_reuse=1")

	l := &line{client: client.Host, server: server.Host, target: netip.AddrPortFrom(vips.V4, serverPort)}
	l.forwarder = c.start(t, job{
		host: middle, ports: []lab.Port{outer, inner},
		protocol: "tcp", vip: l.target, backends: backends,
	})
	if c.name == routing.name {
		l.target = netip.AddrPortFrom(backends[0], serverPort)
	}
	if threaded {
		for _, pair := range [][2]lab.Port{{outer, client}, {inner, server}} {
			pollReceive(t, pair[0], pair[1])
			pollReceive(t, pair[1], pair[0])
			l.forwarder = append(l.forwarder, threadReceive(t, pair[0], forwarderCPU))
			threadReceive(t, pair[1], loadCPU)
		}
	}
	return l
}

func (l *line) serve(t lab.T, command ...string) {
	l.server.Start(t, "taskset", append([]string{"--cpu-list", strconv.Itoa(loadCPU)}, command...)...)
	awaitListener(t, l.server, serverPort)
}

func (l *line) load(t lab.T, command ...string) string {
	return l.client.Run(t, "taskset", append([]string{"--cpu-list", strconv.Itoa(loadCPU)}, command...)...)
}

const nginxConfig = `daemon off; master_process off; pid %[1]s/pid; error_log stderr;
events { worker_connections 1000; }
http {
	access_log off; keepalive_requests 100000000;
	client_body_temp_path %[1]s; proxy_temp_path %[1]s;
	fastcgi_temp_path %[1]s; uwsgi_temp_path %[1]s; scgi_temp_path %[1]s;
	server { listen %[2]d backlog=4096; return 200 "ok\n"; }
}`

func (b *bench) seconds() string { return strconv.Itoa(int(max(b.duration/time.Second, 1))) }

func (b *bench) wrk(t lab.T, l *line, args ...string) string {
	command := []string{"wrk", "--threads", "1", "--duration", b.seconds(), "http://" + l.target.String()}
	output := l.load(t, append(command, args...)...)
	if strings.Contains(output, "Socket errors") || strings.Contains(output, "Non-2xx") {
		t.Fatalf("requests failed:\n%s", output)
	}
	return output
}

func (b *bench) http(t lab.T) {
	contenders := []contender{b.weirContender(), nftables, haproxy, routing}
	var lines []*line
	for _, c := range contenders {
		l := newLine(t, c, true)
		config := writeFile(t, "nginx.conf", fmt.Sprintf(nginxConfig, lab.TempDir(t), serverPort))
		l.serve(t, "nginx", "-e", "stderr", "-c", config)
		lines = append(lines, l)
	}

	for _, kind := range []struct{ name, header string }{
		{"kept alive", "keep-alive"},
		{"one for each connection", "close"},
	} {
		var (
			trials        []trial
			rates, perCPU []*series
		)
		for _, c := range contenders[:3] {
			rates = append(rates, b.report.series("HTTP, "+kind.name, c.name, "requests/s"))
		}
		for i, c := range contenders[:3] {
			perCPU = append(perCPU, b.report.series("HTTP, "+kind.name+", by CPU", c.name, "requests/CPU s"))
			trials = append(trials, func() {
				cpu := lines[i].forwarder.cpuTime(t)
				output := b.wrk(t, lines[i], "--connections", "64", "--header", "Connection: "+kind.header)
				rates[i].add(find(t, output, `Requests/sec: +([\d.]+)`))
				perCPU[i].add(find(t, output, `(\d+) requests in`) / (lines[i].forwarder.cpuTime(t) - cpu).Seconds())
			})
		}
		interleave(b.rounds, trials)
		b.report.ratio("Weir / nftables", rates[0], rates[1], reported)
		b.report.ratio("Weir / HAProxy", rates[0], rates[2], reported)
		b.report.ratio("Weir / nftables", perCPU[0], perCPU[1], reported)
		b.report.ratio("Weir / HAProxy", perCPU[0], perCPU[2], ahead)
	}
	b.latency(t, contenders, lines)
}

// latency takes the last contender as the baseline.
func (b *bench) latency(t lab.T, contenders []contender, lines []*line) {
	var (
		trials []trial
		times  []*series
	)
	for i, c := range contenders {
		times = append(times, b.report.series("One request at a time", c.name, "µs"))
		trials = append(trials, func() {
			_, rest, _ := strings.Cut(b.wrk(t, lines[i], "--connections", "1", "--latency"), "50%")
			median, err := time.ParseDuration(strings.Fields(rest + " none")[0])
			lab.Check(t, err)
			times[i].add(float64(median) / float64(time.Microsecond))
		})
	}
	interleave(b.rounds, trials)
	base := times[len(times)-1]
	for _, s := range times[:len(times)-1] {
		added := b.report.series("Latency added to "+base.contender, s.contender, s.unit)
		for round, value := range s.values {
			added.values = append(added.values, value-base.values[round])
		}
	}
}

// bulk leaves every offload on, as the peers would have it. XDP itself turns segmentation offload off.
func (b *bench) bulk(t lab.T) {
	var (
		trials []trial
		rates  []*series
	)
	for i, c := range []contender{b.weirContender(), nftables, haproxy} {
		l := newLine(t, c, false)
		l.serve(t, "iperf3", "--server", "--port", strconv.Itoa(serverPort))
		rates = append(rates, b.report.series("Bulk TCP, one stream", c.name, "Gbit/s"))
		trials = append(trials, func() { rates[i].add(l.iperf(t, "--time", b.seconds()) / 1e9) })
	}
	interleave(b.rounds, trials)
	b.report.ratio("Weir / nftables", rates[0], rates[1], reported)
	b.report.ratio("Weir / HAProxy", rates[0], rates[2], reported)
}

// iperf returns the bits that arrive each second.
func (l *line) iperf(t lab.T, args ...string) float64 {
	var result struct {
		End struct {
			Received struct {
				Rate float64 `json:"bits_per_second"`
			} `json:"sum_received"`
		} `json:"end"`
	}
	command := []string{"iperf3", "--json", "--client", vips.V4.String(), "--port", strconv.Itoa(serverPort)}
	output := l.load(t, append(command, args...)...)
	if err := json.Unmarshal([]byte(output), &result); err != nil || result.End.Received.Rate == 0 {
		t.Fatalf("iperf3 moved nothing:\n%s", output)
	}
	return result.End.Received.Rate
}
