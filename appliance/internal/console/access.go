package console

import (
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/weir-lb/weir/appliance/internal/config"
	"github.com/weir-lb/weir/ctrl/model"
)

// Guard lets through only those who have the token. While there is none, the listener is on loopback, and
// the Host header must say so: or else any web page could read it, through a name that resolves there.
func Guard(next http.Handler, token func() model.Secret) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		switch want := token(); {
		case want == "" && !config.IsLoopback(r.Host):
			http.Error(w, "Without a token, this answers only to localhost, 127.0.0.1 and [::1].", http.StatusForbidden)
		case want != "" && subtle.ConstantTimeCompare([]byte(offered(r)), []byte(want)) != 1:
			h.Set("WWW-Authenticate", `Basic realm="Weir"`)
			http.Error(w, "Give the token as a bearer token, or as the password of any user.", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func offered(r *http.Request) string {
	if _, password, basic := r.BasicAuth(); basic {
		return password
	} else if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}
