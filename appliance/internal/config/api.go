package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"unicode"

	"github.com/weir-lb/weir/appliance/internal/keys"
	"github.com/weir-lb/weir/ctrl/model"
)

// API says where the console and the read-only API listen, and who may use them.
type API struct {
	Listen            string // empty for nowhere
	Chosen            bool   // by the file, and not by default
	CertFile, KeyFile string
	TokenFile         string
}

// Credentials are what the API's files hold. Either may be missing.
type Credentials struct {
	Certificate *tls.Certificate
	Token       model.Secret
}

// IsLoopback reports whether a name or an address, with or without a port, is this machine's loopback.
func IsLoopback(host string) bool {
	if alone, _, err := net.SplitHostPort(host); err == nil {
		host = alone
	}
	addr, _ := model.ParseAddr(host)
	return addr.IsLoopback() || strings.EqualFold(host, "localhost")
}

func finishAPI(root keys.Fields, a *API) {
	a.Chosen = root.Has("apiListen")
	if a.Listen != "" && !IsLoopback(a.Listen) && (a.CertFile == "" || a.TokenFile == "") {
		root.Report("apiListen", "is not on loopback, and so needs apiTLS and apiTokenFile; "+
			"add them, or write 127.0.0.1:9870 and reach that by ssh")
	}
}

func (c *Credentials) load(a API) error {
	if err := loadSecret(&c.Token, a.TokenFile, parseToken); err != nil {
		return fmt.Errorf("apiTokenFile: %w", err)
	}
	if a.CertFile == "" {
		return nil
	}
	var cert, key model.Secret
	if err := errors.Join(loadSecret(&cert, a.CertFile, parsePEM), loadSecret(&key, a.KeyFile, parsePEM)); err != nil {
		return fmt.Errorf("apiTLS: %w", err)
	}
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err != nil {
		return fmt.Errorf("apiTLS: %w", err)
	}
	c.Certificate = &pair
	return nil
}

func parseToken(s string) (model.Secret, error) {
	const shortest, longest = 16, 1024
	s = strings.TrimSpace(s)
	if len(s) < shortest || len(s) > longest || strings.ContainsFunc(s, unicode.IsControl) {
		return "", fmt.Errorf("is not one line of UTF-8, %d to %d bytes long; make one with 'openssl rand -hex 32'",
			shortest, longest)
	}
	return model.Secret(s), nil
}

// parsePEM leaves the parsing to crypto/tls, which needs both files.
func parsePEM(s string) (model.Secret, error) { return model.Secret(s), nil }
