package guides

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

// serveWeb answers every request with the machine's name.
func serveWeb(t *testing.T, m lab.Machine, port int) {
	t.Helper()
	var listener net.Listener
	lab.Check(t, m.Do(func() (err error) {
		listener, err = net.Listen("tcp", fmt.Sprint(":", port))
		return err
	}))
	greet := func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "Hello from", m.Name) }
	server := &http.Server{Handler: http.HandlerFunc(greet), ReadHeaderTimeout: 10 * time.Minute}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

// addWebServers adds web-1 and web-2 of the guides' diagrams.
func addWebServers(t *testing.T, l *lab.Lab, port int) []lab.Machine {
	t.Helper()
	servers := []lab.Machine{l.Join(t, "web-1", lab.OnLAN(11), 1), l.Join(t, "web-2", lab.OnLAN(12), 1)}
	for _, m := range servers {
		serveWeb(t, m, port)
	}
	return servers
}

// A session is one TCP connection that carries many requests. Unlike an http.Client, it never connects again.
type session struct {
	net.Conn
	server string
}

// get makes a request, and returns the name of the server that answered.
func get(conn net.Conn) (string, error) {
	if err := conn.SetDeadline(time.Now().Add(3 * lab.Patience)); err != nil {
		return "", err
	}
	if _, err := io.WriteString(conn, "GET / HTTP/1.1\r\nHost: web\r\n\r\n"); err != nil {
		return "", err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return strings.TrimSpace(strings.TrimPrefix(string(body), "Hello from")), err
}

// connect opens enough sessions that each backend and each ECMP path is all but sure to get one.
// A session that fails to open is tried again, since a busy machine can make BFD or VRRP flap.
func connect(t *testing.T, client lab.Machine, address string) (sessions []session) {
	t.Helper()
	for range 40 {
		lab.Eventually(t, func() error {
			conn, err := client.DialContext(t.Context(), "tcp", address)
			if err != nil {
				return err
			}
			t.Cleanup(func() { _ = conn.Close() })
			server, err := get(conn)
			if err == nil {
				sessions = append(sessions, session{conn, server})
			}
			return err
		})
	}
	return sessions
}

// expectServers waits until new connections reach the named servers and no others, and returns those connections.
func expectServers(t *testing.T, client lab.Machine, address, want string) (sessions []session) {
	t.Helper()
	lab.Eventually(t, func() error {
		sessions = connect(t, client, address)
		servers := make(map[string]bool)
		for _, s := range sessions {
			servers[s.server] = true
		}
		err := lab.Equal("the servers that answer", strings.Join(slices.Sorted(maps.Keys(servers)), " "), want)
		if err != nil {
			for _, s := range sessions {
				_ = s.Close()
			}
			time.Sleep(100 * time.Millisecond) // or the attempts would use up the client's ports
		}
		return err
	})
	return sessions
}

func expectOpen(t *testing.T, sessions []session) {
	t.Helper()
	for _, s := range sessions {
		server, err := get(s)
		lab.Check(t, err)
		lab.Check(t, lab.Equal("the server of an open connection", server, s.server))
	}
}
