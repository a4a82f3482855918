package flowsync

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"

	"github.com/weir-lb/weir/ctrl/model"
)

var errWrongKey = errors.New("it has another key; give all appliances the same")

// tlsConfig returns the settings of both ends. The shared secret yields one key pair, and
// a peer is whoever proves to hold it. So no name, date or authority matters.
func tlsConfig(secret model.Secret) (*tls.Config, error) {
	seed, err := hkdf.Key(sha256.New, []byte(secret), nil, "weir flow sync", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	public := key.Public().(ed25519.PublicKey)
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), public, key)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		NextProtos:             []string{format},
		SessionTicketsDisabled: true,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true, // VerifyConnection takes its place
		VerifyConnection: func(s tls.ConnectionState) error {
			if len(s.PeerCertificates) == 0 || !public.Equal(s.PeerCertificates[0].PublicKey) {
				return errWrongKey
			}
			if s.NegotiatedProtocol != format {
				return errors.New("it speaks no version of flow sync that this Weir does")
			}
			return nil
		},
	}, nil
}

// cookieKey returns the secret of SYN cookies, which all who share the key then have in common.
func cookieKey(secret model.Secret) (key [16]byte, err error) {
	derived, err := hkdf.Key(sha256.New, []byte(secret), nil, "weir SYN cookies", len(key))
	copy(key[:], derived)
	return key, err
}
