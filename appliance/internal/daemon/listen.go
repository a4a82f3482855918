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
	"github.com/weir-lb/weir/appliance/internal/connlimit"
	"github.com/weir-lb/weir/appliance/internal/console"
	"github.com/weir-lb/weir/appliance/internal/metrics"
	"github.com/weir-lb/weir/ctrl/model"
)

// maxConnections is the most for each TCP listener.
const maxConnections = 256

// listeners are opened early, since that is likely to fail, and serve late.
type listeners struct {
	admin   net.Listener
	metrics net.Listener // nil if it is off
	api     net.Listener // likewise
	servers []*http.Server
	log     *slog.Logger
}

func (l *listeners) open(stateDir string, file *config.File) (err error) {
	l.admin, err = admin.Listen(stateDir)
	if err != nil {
		return err
	}
	l.metrics, err = listenTCP("metricsListen", file.MetricsListen)
	if err != nil {
		return err
	}
	l.api, err = listenTCP("apiListen", file.API.Listen)
	if err != nil && !file.API.Chosen {
		l.log.Warn("there is no console", "error", err)
		return nil
	}
	return err
}

// listenTCP returns nil for an empty address. An error names the file's key.
func listenTCP(key, address string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; choose another address, or off", key, err)
	}
	return listener, nil
}

func (l *listeners) serve(ctx context.Context, a *appliance) {
	l.start(l.admin, admin.Handler(a))
	if l.metrics != nil {
		l.start(l.metrics, metrics.Handler(a, &a.scrapers))
	}
	if l.api == nil {
		return
	}
	// A reload may replace the certificate and the token.
	certificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return a.file.Load().Credentials.Certificate, nil
	}
	token := func() model.Secret { return a.file.Load().Credentials.Token }
	if a.file.Load().Credentials.Certificate != nil {
		l.api = tls.NewListener(l.api, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: certificate})
	}
	l.start(l.api, console.Authorize(console.Handler(ctx, a), token))
}

func (l *listeners) start(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler:        handler,
		ErrorLog:       slog.NewLogLogger(l.log.Handler(), slog.LevelWarn),
		ReadTimeout:    10 * time.Second,
		WriteTimeout:   time.Minute,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 16 << 10,
	}
	if listener != l.admin {
		limiter := &connlimit.Limiter{Max: maxConnections}
		server.ConnState = limiter.ConnState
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
