package migrate

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/weir-lb/weir/appliance/internal/manifest"
	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func asn(f *manifest.Field) int64 { return f.Number(1, math.MaxUint32) }

// timer returns the nearest value that Weir takes, or zero if f is not set.
func timer(f *manifest.Field, least, most time.Duration) time.Duration {
	d := manifest.Parse(f, model.ParseDuration)
	if d == 0 {
		return 0
	}
	nearest := min(max(d.Round(time.Second), least), most)
	if nearest != d {
		f.Lose(fmt.Sprintf("Weir takes whole seconds from %s to %s here, so it is %s", least, most, nearest))
	}
	return nearest
}

func duration(d time.Duration) v1alpha1.Duration {
	if d == 0 {
		return ""
	}
	return v1alpha1.Duration(d.String())
}

// A session holds those settings of a BGP peer for which each source has its own names.
type session struct {
	localASN, peerASN *manifest.Field
	multihop          bool
	gracefulRestart   bool
}

// toSpec adds the settings in f that all sources name alike. A peer that had a password waits for its Secret.
func (s session) toSpec(f *manifest.Field) v1alpha1.BGPPeerSpec {
	hold := timer(f.At("holdTime"), 3*time.Second, math.MaxUint16*time.Second)
	maxKeepalive := (cmp.Or(hold, model.DefaultHoldTime) / 2).Truncate(time.Second)
	keepalive := timer(f.At("keepaliveTime"), time.Second, maxKeepalive)
	spec := v1alpha1.BGPPeerSpec{
		ASN:           asn(s.peerASN.Required()),
		LocalASN:      asn(s.localASN.Required()),
		HoldTime:      duration(hold),
		KeepaliveTime: duration(keepalive),
	}
	s.localASN.Advise(fmt.Sprintf("appliances speak BGP only if their file has bgp: {asn: %d}", spec.LocalASN))
	if s.multihop && spec.ASN != spec.LocalASN {
		spec.Multihop = 255
	}
	if s.gracefulRestart {
		spec.GracefulRestart = &v1alpha1.GracefulRestart{Enabled: true}
	}
	if password := f.At("password"); password.Peek() != "" {
		secret := f.Name + "-bgp"
		spec.PasswordSecretRef = &v1alpha1.SecretKey{Name: secret}
		password.Lose("is never shown; put it in the Secret " + secret + " in Weir's namespace, under the key password")
	}
	return spec
}

// addPeer adds the i-th BGPPeer that o causes. All but the first get a number after their name.
func (m *Import) addPeer(o *manifest.Object, i int, spec v1alpha1.BGPPeerSpec) {
	name := o.Name
	if i > 0 {
		name = fmt.Sprintf("%s-%d", name, i+1)
	}
	p := &v1alpha1.BGPPeer{Spec: spec}
	p.TypeMeta, p.ObjectMeta = m.newManifest(o, "BGPPeer", "", name)
	m.peers = append(m.peers, p)
}

// addNeighbours adds a peer with the same spec for each address of a list.
func (m *Import) addNeighbours(list *manifest.Field, spec v1alpha1.BGPPeerSpec) {
	for i, addr := range list.Required().Addrs() {
		spec.Address = v1alpha1.IP(addr.String())
		m.addPeer(list.Object, i, spec)
	}
}
