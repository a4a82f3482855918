package translate

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/spec"
)

// A Peer is a BGP peer without its password, and the place where that is kept.
type Peer struct {
	model.Peer
	Secret v1alpha1.SecretKey // zero for none
}

// Peers reads the BGPPeers that select an appliance with these labels, the oldest first.
func Peers(objects []*v1alpha1.BGPPeer, own labels.Set) (peers []Peer) {
	for _, object := range slices.SortedFunc(slices.Values(objects), spec.Older) {
		selector, err := metav1.LabelSelectorAsSelector(cmp.Or(object.Spec.NodeSelector, new(metav1.LabelSelector)))
		if err == nil && !selector.Matches(own) {
			continue
		}
		p := readPeer(object.Spec)
		p.Origin = "BGPPeer " + object.Name
		if err != nil {
			p.Refusal = fmt.Sprintf("nodeSelector: %.200v", err)
		}
		peers = append(peers, p)
	}
	return peers
}

// readPeer leaves what the API server has not checked to the model.
func readPeer(spec v1alpha1.BGPPeerSpec) (p Peer) {
	duration := func(field string, text v1alpha1.Duration, otherwise time.Duration) time.Duration {
		if text == "" {
			return otherwise
		}
		d, err := model.ParseDuration(string(text))
		if err != nil {
			p.Refusal = fmt.Sprintf("%s: %q %v", field, text, err)
		}
		return d
	}
	p.Addr = spec.Address.Addr()
	p.Source = spec.SourceAddress.Addr()
	p.ASN = uint32(spec.ASN)
	p.LocalASN = uint32(spec.LocalASN)
	p.Multihop = int(spec.Multihop)
	p.Prepend = int(spec.Prepend)
	p.HoldTime = duration("holdTime", spec.HoldTime, model.DefaultHoldTime)
	p.KeepaliveTime = duration("keepaliveTime", spec.KeepaliveTime, 0)
	if restart := spec.GracefulRestart; restart != nil && restart.Enabled {
		p.RestartTime = cmp.Or(time.Duration(restart.RestartTime)*time.Second, model.DefaultRestartTime)
	}
	if spec.BFD {
		timers := cmp.Or(spec.BFDTimers, new(v1alpha1.BFDTimers))
		defaults := model.DefaultBFD()
		p.BFD = model.BFD{
			TransmitInterval: duration("bfdTimers.transmitInterval", timers.TransmitInterval, defaults.TransmitInterval),
			ReceiveInterval:  duration("bfdTimers.receiveInterval", timers.ReceiveInterval, defaults.ReceiveInterval),
			Multiplier:       cmp.Or(int(timers.Multiplier), defaults.Multiplier),
		}
	}
	for _, text := range spec.Import {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(string(text)))
		if err == nil { // an invalid prefix imports nothing
			p.Import = append(p.Import, prefix.Masked())
		}
	}
	if ref := spec.PasswordSecretRef; ref != nil {
		p.Secret = ref.Clean()
	}
	return p
}
