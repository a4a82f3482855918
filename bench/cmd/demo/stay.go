package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"os/signal"
	"syscall"
	"time"

	"github.com/weir-lb/weir/bench/lab"
)

const longestStay = time.Hour

// stayUp relays the console out of the lab, and gives it some traffic to show.
func stayUp(t lab.T, l *lab.Lab, w *lab.Weir, address string) {
	listener, err := net.Listen("tcp", address)
	lab.Check(t, err)
	server := http.Server{ReadHeaderTimeout: lab.Patience, Handler: &httputil.ReverseProxy{
		Transport: l.Balancer.HTTP(lab.Patience).Transport,
		Rewrite: func(r *httputil.ProxyRequest) { // the Host header stays, since the console checks it
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = "127.0.0.1:9870"
		},
	}}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()

	heading("Staying up for an hour, or until interrupted")
	fmt.Printf("The console is at http://%s/\n", address)
	fmt.Printf("In another terminal, try: sudo %s top --state-dir %s\n", w.Binary, w.StateDir)
	began := time.Now()
	for n := 0; ctx.Err() == nil && time.Since(began) < longestStay; n++ {
		if response, err := l.Client.HTTP(time.Second).Get("http://" + l.VIP.V4.String()); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
		if n%50 == 0 {
			_, _ = l.Client.TryDial("tcp", netip.AddrPortFrom(l.VIP.V4, 23), time.Second) // which is refused
		}
		pause := 12 + 7*math.Sin(time.Since(began).Seconds()/7) // so that the graphs show a wave
		time.Sleep(time.Duration(pause * float64(time.Millisecond)))
	}
}
