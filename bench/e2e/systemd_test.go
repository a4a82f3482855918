package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

func TestSystemdIsNotifiedOfEachStateAndTheLogIsJSON(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Options{})
	path := filepath.Join(lab.TempDir(t), "notify")
	socket, err := net.ListenPacket("unixgram", path)
	lab.Check(t, err)
	defer func() { _ = socket.Close() }()
	hears := func(state string) {
		t.Helper()
		lab.Check(t, socket.SetDeadline(time.Now().Add(lab.Patience)))
		for message := make([]byte, 200); !strings.Contains(string(message), state); {
			clear(message)
			_, _, err := socket.ReadFrom(message)
			lab.Check(t, err)
		}
	}
	w := l.Balancer.NewWeir(t, binary, file("")).Launch(t, "sh", "-c",
		"WATCHDOG_USEC=1000000 NOTIFY_SOCKET="+path+` exec "$@" --log-format JSON`, "sh")
	hears("READY=1")
	hears("WATCHDOG=1\nSTATUS=Ready")
	w.Signal(t, syscall.SIGHUP)
	hears("RELOADING=1")
	hears("READY=1")
	w.Run(t, "drain")
	hears("WATCHDOG=1\nSTATUS=Not ready: it is drained")
	w.Signal(t, syscall.SIGTERM)
	hears("STOPPING=1")
	failure, err := l.Balancer.Try(t, binary, "run", "--config", path+".yaml", "--log-format=json")
	lab.Check(t, errors.Join(w.Wait(), lab.Contains(fmt.Sprint(err, failure), "exit status 1", "no such file")))
	for line := range strings.Lines(w.Output() + failure) {
		lab.Check(t, lab.Equal(line, json.Valid([]byte(line)), true))
	}
}
