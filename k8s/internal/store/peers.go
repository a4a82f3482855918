package store

import (
	"net/netip"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/translate"
)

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

func encodePeer(p translate.Peer) savedPeer {
	return savedPeer{
		Origin:        p.Origin,
		Refusal:       p.Refusal,
		Address:       p.Addr,
		ASN:           p.ASN,
		LocalASN:      p.LocalASN,
		Source:        p.Source,
		Multihop:      p.Multihop,
		Secret:        savedSecretKey(p.Secret),
		HoldTime:      p.HoldTime,
		KeepaliveTime: p.KeepaliveTime,
		RestartTime:   p.RestartTime,
		BFD:           savedBFD(p.BFD),
		Prepend:       p.Prepend,
		Import:        p.Import,
	}
}

func decodePeer(saved savedPeer) translate.Peer {
	session := model.Session{
		Addr:          saved.Address,
		ASN:           saved.ASN,
		LocalASN:      saved.LocalASN,
		Source:        saved.Source,
		Multihop:      saved.Multihop,
		HoldTime:      saved.HoldTime,
		KeepaliveTime: saved.KeepaliveTime,
		RestartTime:   saved.RestartTime,
		BFD:           model.BFD(saved.BFD),
	}
	peer := model.Peer{
		Origin:  saved.Origin,
		Refusal: saved.Refusal,
		Session: session,
		Prepend: saved.Prepend,
		Import:  saved.Import,
	}
	return translate.Peer{Peer: peer, Secret: v1alpha1.SecretKey(saved.Secret)}
}
