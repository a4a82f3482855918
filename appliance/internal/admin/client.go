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
	"net/url"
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

// Reload has the appliance apply its file, and returns the state after that.
func Reload(ctx context.Context, stateDir string) (Status, error) {
	return call[Status](ctx, stateDir, http.MethodPost, reloadRoute, nil)
}

// ReadFlows takes the parameters vip, host, port, protocol and limit.
func ReadFlows(ctx context.Context, stateDir string, params url.Values) (ctrl.Flows, error) {
	return call[ctrl.Flows](ctx, stateDir, http.MethodGet, flowsRoute+"?"+params.Encode(), nil)
}

// Explain takes the two ends as they were typed.
func Explain(ctx context.Context, stateDir, client, vip string) (ctrl.Explanation, error) {
	return call[ctrl.Explanation](ctx, stateDir, http.MethodGet, explainRoute+"?"+url.Values{"client": {client}, "vip": {vip}}.Encode(), nil)
}

func call[A answer](ctx context.Context, stateDir, method, route string, body []byte) (a A, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := send(ctx, stateDir, method, route, body)
	if err != nil {
		return a, err
	}
	defer reply.Close()
	err = json.NewDecoder(reply).Decode(&a)
	return a, err
}

// ErrNotRunning says that nothing listens in a state folder.
var ErrNotRunning = errors.New("no appliance is running")

// send returns the body of a reply that reports success.
func send(ctx context.Context, stateDir, method, route string, body []byte) (io.ReadCloser, error) {
	path := socketPath(stateDir)
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		},
	}}
	request, err := http.NewRequestWithContext(ctx, method, "http://weir"+route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	switch {
	case errors.Is(err, os.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("%w at %s; start one with 'weir run', or name its folder with --state-dir", ErrNotRunning, path)
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("%s: permission denied; run this as the appliance's user, usually with sudo", path)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	case response.StatusCode == http.StatusOK:
		return response.Body, nil
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, errors.New("the running appliance is older than this command; restart it")
	}
	message, _ := io.ReadAll(response.Body)
	return nil, errors.New(string(bytes.TrimSpace(message)))
}
