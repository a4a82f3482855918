package console

import (
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/weir-lb/weir/appliance/internal/config"
	"github.com/weir-lb/weir/ctrl/model"
)

// contentPolicy lets a page load nothing but our style sheet, and keeps it out of other sites' frames.
const contentPolicy = "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'"

// Authorize lets through only requests that have the token. Without a token, the listener is on loopback, and the Host
// header must say so too, or any web page could read the console by DNS rebinding.
func Authorize(next http.Handler, token func() model.Secret) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		want := token()
		switch {
		case want == "" && !config.IsLoopback(r.Host):
			http.Error(w, "Without a token, this answers only to localhost, 127.0.0.1 and [::1].", http.StatusForbidden)
		case want != "" && subtle.ConstantTimeCompare([]byte(tokenOf(r)), []byte(want)) != 1:
			h.Set("WWW-Authenticate", `Basic realm="Weir"`)
			http.Error(w, "Give the token as a bearer token, or as the password of any user.", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func tokenOf(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
