package k8s

import (
	"net/netip"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/translate"
)

// These are stored formats too. Passwords have a file of their own, so that the model can be shown to anybody.
const secretsName = "secrets.json"

type savedSecrets struct {
	Version   int             `json:"version"`
	Passwords []savedPassword `json:"passwords,omitempty"`
}

type savedPassword struct {
	savedSecretKey
	Password []byte `json:"password"`
}

type savedSecretKey struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

type savedPeer struct {
	Origin        string         `json:"origin"`
	Refusal       string         `json:"refusal,omitempty"`
	Address       netip.Addr     `json:"address"`
	ASN           uint32         `json:"asn"`
	LocalASN      uint32         `json:"localASN,omitempty"`
	Source        netip.Addr     `json:"source,omitzero"`
	Multihop      int            `json:"multihop,omitempty"`
	Secret        savedSecretKey `json:"secret,omitzero"`
	HoldTime      time.Duration  `json:"holdTime"`
	KeepaliveTime time.Duration  `json:"keepaliveTime,omitempty"`
	RestartTime   time.Duration  `json:"restartTime,omitempty"`
	BFD           savedBFD       `json:"bfd,omitzero"`
	Prepend       int            `json:"prepend,omitempty"`
	Import        []netip.Prefix `json:"import,omitempty"`
}

type savedBFD struct {
	TransmitInterval time.Duration `json:"transmitInterval"`
	ReceiveInterval  time.Duration `json:"receiveInterval"`
	Multiplier       int           `json:"multiplier"`
}

func encodePeering(p peering) (peers []savedPeer, secrets savedSecrets) {
	secrets.Version = firstVersion
	for _, peer := range p.peers {
		peers = append(peers, savedPeer{
			peer.Origin, peer.Refusal, peer.Addr, peer.ASN, peer.LocalASN, peer.Source, peer.Multihop, savedSecretKey(peer.Secret),
			peer.HoldTime, peer.KeepaliveTime, peer.RestartTime, savedBFD(peer.BFD), peer.Prepend, peer.Import,
		})
	}
	for _, ref := range p.secrets() {
		if password := p.readings[ref].password; password != "" {
			secrets.Passwords = append(secrets.Passwords, savedPassword{savedSecretKey(ref), []byte(password)})
		}
	}
	return peers, secrets
}

func decodePeering(m savedModel, secrets savedSecrets) peering {
	p := peering{readings: make(readings), drained: m.Drained, failover: decodeFailover(m.Failover)}
	for _, saved := range m.Peers {
		p.peers = append(p.peers, translate.Peer{Secret: v1alpha1.SecretKey(saved.Secret), Peer: model.Peer{
			Origin: saved.Origin, Refusal: saved.Refusal, Prepend: saved.Prepend, Import: saved.Import,
			Session: model.Session{
				Addr: saved.Address, ASN: saved.ASN, LocalASN: saved.LocalASN, Source: saved.Source, Multihop: saved.Multihop,
				HoldTime: saved.HoldTime, KeepaliveTime: saved.KeepaliveTime, RestartTime: saved.RestartTime, BFD: model.BFD(saved.BFD),
			},
		}})
	}
	for _, saved := range secrets.Passwords {
		p.readings[v1alpha1.SecretKey(saved.savedSecretKey)] = reading{password: model.Secret(saved.Password)}
	}
	return p
}
