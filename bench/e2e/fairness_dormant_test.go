package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
)

// A webClient is a connection to nginx that sends no keep-alives.
type webClient struct{ net.Conn }

func dialWeb(t *testing.T, from lab.Machine, addr netip.Addr) (c webClient, err error) {
	dialer := net.Dialer{Timeout: lab.Patience, KeepAlive: -1}
	err = from.Do(func() (err error) {
		c.Conn, err = dialer.Dial("tcp", netip.AddrPortFrom(addr, 80).String())
		return err
	})
	if err == nil {
		t.Cleanup(func() { _ = c.Close() })
	}
	return c, err
}

const wholeRequest = "GET / HTTP/1.1\r\nHost: example.org\r\n\r\n"

// ask returns the name of the backend that answers.
func (c webClient) ask(request string) (string, error) {
	if err := c.SetDeadline(time.Now().Add(lab.Patience)); err != nil {
		return "", err
	}
	if _, err := io.WriteString(c, request); err != nil {
		return "", err
	}
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	name, err := io.ReadAll(response.Body)
	return string(name), err
}

func TestConnectionsThatADSRBackendResetsStopCounting(t *testing.T) {
	t.Parallel()
	const limit, idle = 100, 10
	l := lab.NewFor(t, model.DSR, binary, lab.Options{Backends: 2})
	first, second := l.Backends[0], l.Backends[1]
	for _, b := range l.Backends {
		b.Nginx(t, "reset_timedout_connection on; client_body_timeout 10ms; keepalive_timeout 10m; "+
			"location = /upload { proxy_pass http://127.0.0.1; }")
	}
	config := func(backends string) string {
		return file("", fmt.Sprintf("- {address: %s, port: 80, mode: dsr, algorithm: leastConnections, "+
			"maxConnections: %d, backends: [%s]}\n", l.VIP.V4, limit, backends))
	}
	w := start(t, l, config("{address: 192.0.2.11}"))
	open := func() (webClient, string) {
		t.Helper()
		c, err := dialWeb(t, l.Client, l.VIP.V4)
		lab.Check(t, err)
		backend, err := c.ask(wholeRequest)
		lab.Check(t, err)
		return c, backend
	}

	var alive []webClient
	for range idle {
		c, _ := open()
		alive = append(alive, c)
	}
	t.Log("nginx resets uploads that stall, and those resets do not pass Weir.")
	for range limit - idle {
		c, _ := open()
		_, err := c.ask("POST /upload HTTP/1.1\r\nHost: example.org\r\nContent-Length: 1\r\n\r\n")
		if !errors.Is(err, syscall.ECONNRESET) {
			t.Fatalf("a stalled upload gave %v", err)
		}
	}
	_, err := dialWeb(t, l.Client, l.VIP.V4)
	lab.Check(t, lab.Equal("refused at the limit", errors.Is(err, syscall.ECONNREFUSED), true))
	lab.Check(t, w.Reload(t, config("{address: 192.0.2.11}, {address: 192.0.2.12}")))
	w.AwaitBackend(t, second.Machine, ctrl.Healthy)

	lab.Within(t, time.Minute, func() error {
		time.Sleep(time.Second) // the wait is long, and should cost little
		return lab.Equal("open flows", vipAt(t, w, l.VIP.V4).Flows, 0)
	})
	lab.Check(t, lab.Equal("dormant flows", vipAt(t, w, l.VIP.V4).DormantFlows >= limit, true))

	t.Log("The dead connections do not count against their backend.")
	shares := make(map[string]int)
	for range 40 {
		_, backend := open()
		shares[backend]++
	}
	if shares[first.Name] < 15 || shares[second.Name] < 15 {
		t.Errorf("new connections went to %v", shares)
	}

	t.Log("The idle ones find their backend, which the hash would not, and count again.")
	for _, c := range alive {
		backend, err := c.ask(wholeRequest)
		lab.Check(t, errors.Join(err, lab.Equal("backend", backend, first.Name)))
	}
	awaitOpenFlows(t, w, l.VIP.V4, 40+idle)
}
