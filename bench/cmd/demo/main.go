// Command demo runs Weir in a private lab: it balances real HTTP requests over
// three servers, kills one of them, and shows that requests go on.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
)

const config = `interface: eth0
name: demo
vrrpInstances:
  - {id: 7, advertInterval: 100ms, virtualIPAddresses: [{address: 192.0.2.100}], snatAddresses: [192.0.2.98]}
healthCheck: {interval: 250ms}
vips:
  - address: 192.0.2.100
    port: 80
    healthCheck: {type: http, path: /healthz}
    backends:
      - {address: 192.0.2.11, port: 8080, weight: 2}
      - {address: 192.0.2.12, port: 8080}
      - {address: 192.0.2.13, port: 8080}
`

const requests = 1000

var names = []string{"web-1", "web-2", "web-3"}

func main() {
	weir := flag.String("weir", "bin/weir", "the weir `program`")
	serve := flag.String("serve", "", "be the web server of this `name`, as the demo's backends are")
	stay := flag.String("stay", "", "go on until interrupted, with the console at this loopback `address`")
	flag.Parse()

	if *serve != "" {
		answer := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, *serve) }
		server := http.Server{Addr: ":8080", Handler: http.HandlerFunc(answer), ReadHeaderTimeout: lab.Patience}
		log.Fatal(server.ListenAndServe())
	}
	if ok := lab.Run(func(t lab.T) { demo(t, *weir, *stay) }); !ok {
		os.Exit(1)
	}
	heading("Done. The lab is gone, and this machine's own network was never touched.")
}

func demo(t lab.T, weir, stay string) {
	heading("Building a lab in private network namespaces")
	fmt.Println("client --- router --- switch --- Weir")
	fmt.Println("                        |")
	fmt.Println("               " + strings.Join(names, ", "))
	l := lab.New(t, lab.Options{Queues: 2})
	self, err := os.Executable()
	lab.Check(t, err)
	var (
		machines []lab.Machine
		servers  []*lab.Process
	)
	for i, name := range names {
		m := l.Join(t, name, lab.OnLAN(11+i), 1)
		machines = append(machines, m)
		servers = append(servers, m.Start(t, self, "-serve", name))
	}

	heading("weir run --config weir.yaml")
	fmt.Print(config)
	w := l.Balancer.NewWeir(t, weir, config).Start(t)
	for _, m := range machines {
		w.AwaitBackend(t, m, ctrl.Healthy)
	}
	lab.Eventually(t, func() error { return l.Client.Ping(t, l.VIP.V4) })
	load(t, l)

	heading("Killing " + names[1])
	killed := time.Now()
	servers[1].Kill()
	w.AwaitBackend(t, machines[1], ctrl.Unhealthy)
	fmt.Printf("Weir took it out of rotation after %v.\n", time.Since(killed).Round(10*time.Millisecond))
	load(t, l)

	for _, command := range []string{"backends", "explain 198.51.100.7:40000 192.0.2.100:80", "status"} {
		heading("weir " + command)
		fmt.Print(w.Run(t, strings.Fields(command)...))
	}
	if stay != "" {
		stayUp(t, l, w, stay)
	}
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }

// load makes a connection for each request, and fails if any of them does.
func load(t lab.T, l *lab.Lab) {
	url := "http://" + l.VIP.V4.String() + "/"
	heading(fmt.Sprintf("%d requests to %s", requests, url))
	client := l.Client.HTTP(lab.Patience)
	shares := make(map[string]int)
	for range requests {
		response, err := client.Get(url)
		lab.Check(t, err)
		name, err := io.ReadAll(response.Body)
		lab.Check(t, err)
		lab.Check(t, response.Body.Close())
		shares[string(name)]++
	}
	for _, name := range names {
		n := shares[name]
		fmt.Printf("%s %4d %3.0f%% %s\n", name, n, 100*float64(n)/requests, strings.Repeat("#", 50*n/requests))
	}
	fmt.Println("All were answered.")
}
