package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/appliance/internal/config"
	"github.com/weir-lb/weir/appliance/internal/console"
	"github.com/weir-lb/weir/appliance/internal/metrics"
	"github.com/weir-lb/weir/ctrl/model"
)

// listeners are opened early, since that is likely to fail, and serve late. All but the first may be nil.
type listeners struct {
	admin, metrics, api net.Listener
	servers             []*http.Server
	log                 *slog.Logger
}

func (l *listeners) open(stateDir string, s config.Startup) (err error) {
	tcp := func(key, address string) (net.Listener, error) {
		if address == "" {
			return nil, nil
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; choose another address, or off", key, err)
		}
		return listener, nil
	}
	if l.admin, err = admin.Listen(stateDir); err != nil {
		return err
	}
	if l.metrics, err = tcp("metricsListen", s.MetricsListen); err != nil {
		return err
	}
	if l.api, err = tcp("apiListen", s.API.Listen); err != nil && !s.API.Chosen {
		l.log.Warn("there is no console", "error", err)
		return nil
	}
	return err
}

func (l *listeners) serve(ctx context.Context, a *appliance) {
	l.start(l.admin, admin.Handler(a))
	if l.metrics != nil {
		l.start(l.metrics, metrics.Handler(a, a.Faults, &a.scrapers))
	}
	if l.api == nil {
		return
	}
	if a.credentials.Load().Certificate != nil {
		l.api = tls.NewListener(l.api, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return a.credentials.Load().Certificate, nil
		}})
	}
	l.start(l.api, console.Guard(console.Handler(ctx, a), func() model.Secret { return a.credentials.Load().Token }))
}

func (l *listeners) start(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler: handler, ErrorLog: slog.NewLogLogger(l.log.Handler(), slog.LevelWarn),
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10,
	}
	if listener != l.admin {
		server.ConnState = new(visitors).note
	}
	l.servers = append(l.servers, server)
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			l.log.Error("stopped listening", "address", listener.Addr(), "error", err)
		}
	}()
}

// close may be called twice.
func (l *listeners) close() {
	for _, server := range l.servers {
		_ = server.Close()
	}
	for _, listener := range []net.Listener{l.admin, l.metrics, l.api} {
		if listener != nil {
			_ = listener.Close()
		}
	}
}
