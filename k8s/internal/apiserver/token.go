package apiserver

import (
	"net/http"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// A renewer sends a kubeconfig's token, and reads the file again whenever the API server refuses that.
type renewer struct {
	next         http.RoundTripper
	path, server string
	token        atomic.Pointer[string]
}

// followToken makes the clients of config take up a new token from the kubeconfig at path.
func followToken(config *rest.Config, path string) {
	if config.BearerToken == "" || config.BearerTokenFile != "" { // client-go follows a token's own file
		return
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		r := &renewer{next: next, path: path, server: config.Host}
		r.token.Store(new(config.BearerToken))
		return r
	})
}

// RoundTrip leaves it to the caller to repeat a refused request.
func (r *renewer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+*r.token.Load())
	response, err := r.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		r.renew()
	}
	return response, err
}

// renew ignores a file that is missing or half written, and a token that is meant for another server.
func (r *renewer) renew() {
	file, err := clientcmd.LoadFromFile(r.path)
	if err != nil {
		return
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err == nil && config.Host == r.server && config.BearerToken != "" {
		r.token.Store(&config.BearerToken)
	}
}
