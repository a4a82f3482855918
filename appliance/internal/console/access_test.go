package console

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/weir-lb/weir/ctrl/model"
)

func TestWhoMayUseTheConsole(t *testing.T) {
	for _, c := range []struct {
		token         model.Secret
		host          string
		authorization string
		want          int
	}{
		{"", "127.0.0.1:9870", "", http.StatusOK},
		{"", "[::1]:9870", "", http.StatusOK},
		{"", "LocalHost", "", http.StatusOK},
		{"", "rebound.example.org:9870", "", http.StatusForbidden},
		{"", "localhost.example.org", "Bearer ", http.StatusForbidden},
		{"secret", "lb.example.org", "bearer secret", http.StatusOK},
		{"secret", "lb.example.org", "Basic YW55OnNlY3JldA==", http.StatusOK}, // any:secret
		{"secret", "lb.example.org", "Bearer secre", http.StatusUnauthorized},
		{"secret", "lb.example.org", "Digest secret", http.StatusUnauthorized},
		{"secret", "127.0.0.1", "", http.StatusUnauthorized},
	} {
		served := false
		page := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served = true })
		request := &http.Request{Host: c.host, Header: http.Header{"Authorization": {c.authorization}}}
		response := httptest.NewRecorder()
		Authorize(page, func() model.Secret { return c.token }).ServeHTTP(response, request)
		if response.Code != c.want || served != (c.want == http.StatusOK) {
			t.Errorf("%+v: got %d, and served is %v", c, response.Code, served)
		}
	}
}
