package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/weir-lb/weir/ctrl"
)

const requestTimeout = 10 * time.Second

// ReadStatus asks the appliance that uses stateDir for its state as a whole.
func ReadStatus(ctx context.Context, stateDir string) (Status, error) {
	return call[Status](ctx, stateDir, http.MethodGet, statusRoute, nil)
}

// ReadVIPs asks the appliance that uses stateDir for the state of each VIP and its backends.
func ReadVIPs(ctx context.Context, stateDir string) ([]ctrl.VIPStatus, error) {
	return call[[]ctrl.VIPStatus](ctx, stateDir, http.MethodGet, vipsRoute, nil)
}

// Drain returns the state as soon as the request has been taken up.
func Drain(ctx context.Context, stateDir string, request DrainRequest) (Status, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return Status{}, err
	}
	return call[Status](ctx, stateDir, http.MethodPut, drainRoute, body)
}

func call[A answer](ctx context.Context, stateDir, method, route string, body []byte) (a A, err error) {
	path := socketPath(stateDir)
	client := http.Client{Timeout: requestTimeout, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		},
	}}
	request, err := http.NewRequestWithContext(ctx, method, "http://weir"+route, bytes.NewReader(body))
	if err != nil {
		return a, err
	}
	response, err := client.Do(request)
	switch {
	case errors.Is(err, os.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return a, fmt.Errorf("no appliance is running at %s; start one with 'weir run', or name its folder with --state-dir", path)
	case errors.Is(err, os.ErrPermission):
		return a, fmt.Errorf("%s: permission denied; run this as the appliance's user, usually with sudo", path)
	case err != nil:
		return a, fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	}
	defer response.Body.Close()

	if response.StatusCode != http.StatusOK {
		message, _ := io.ReadAll(response.Body)
		return a, errors.New(string(bytes.TrimSpace(message)))
	}
	return a, json.NewDecoder(response.Body).Decode(&a)
}
