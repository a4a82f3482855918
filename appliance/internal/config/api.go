package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"unicode"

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

// IsLoopback takes a name or an address, with or without a port.
func IsLoopback(host string) bool {
	if alone, _, err := net.SplitHostPort(host); err == nil {
		host = alone
	}
	addr, _ := netip.ParseAddr(strings.Trim(host, "[]"))
	return addr.IsLoopback() || strings.EqualFold(host, "localhost")
}

func completeAPI(root value, a *API, given map[string]bool) {
	if a.Chosen = given["apiListen"]; !a.Chosen {
		a.Listen = "127.0.0.1:9870"
	}
	if a.Listen != "" && !IsLoopback(a.Listen) && (a.CertFile == "" || a.TokenFile == "") {
		root.report("apiListen", "is not on loopback, and so needs apiTLS and apiTokenFile; add them, or write 127.0.0.1:9870 and reach that by ssh")
	}
}

func fileName(s string) (string, error) {
	if s == "" {
		return "", errors.New("is empty; name a file, or leave the key out")
	}
	return text(s)
}

func parseToken(s string) (model.Secret, error) {
	const shortest, longest = 16, 1024
	s = strings.TrimSpace(s)
	if len(s) < shortest || len(s) > longest || strings.ContainsFunc(s, unicode.IsControl) {
		return "", fmt.Errorf("is not one line of UTF-8, %d to %d bytes long; make one with 'openssl rand -hex 32'", shortest, longest)
	}
	return model.Secret(s), nil
}

func (a API) loadCertificate() (*tls.Certificate, error) {
	if a.CertFile == "" {
		return nil, nil
	}
	cert, certErr := readSecretFile(a.CertFile, parsePEM)
	key, keyErr := readSecretFile(a.KeyFile, parsePEM)
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	if err := cmp.Or(errors.Join(certErr, keyErr), err); err != nil {
		return nil, fmt.Errorf("apiTLS: %w", err)
	}
	return &pair, nil
}

func parsePEM(s string) (model.Secret, error) {
	return model.Secret(s), nil
}
