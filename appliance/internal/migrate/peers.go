package migrate

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

func (f *field) asn() int64 { return f.number(1, math.MaxUint32) }

// timer returns the nearest value that Weir takes, or zero if f is not set.
func (f *field) timer(least, most time.Duration) time.Duration {
	d := parse(f, model.ParseDuration)
	if d == 0 {
		return 0
	}
	nearest := min(max(d.Round(time.Second), least), most)
	if nearest != d {
		f.lose(fmt.Sprintf("Weir takes whole seconds from %s to %s here, so it is %s", least, most, nearest))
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
	localASN, peerASN *field
	multihop          bool
	gracefulRestart   bool
}

// spec adds the settings in f that all sources name alike. A peer that had a password waits for its Secret.
func (s session) spec(f *field) v1alpha1.BGPPeerSpec {
	hold := f.at("holdTime").timer(3*time.Second, math.MaxUint16*time.Second)
	maxKeepalive := (cmp.Or(hold, model.DefaultHoldTime) / 2).Truncate(time.Second)
	keepalive := f.at("keepaliveTime").timer(time.Second, maxKeepalive)
	spec := v1alpha1.BGPPeerSpec{
		ASN:           s.peerASN.required().asn(),
		LocalASN:      s.localASN.required().asn(),
		HoldTime:      duration(hold),
		KeepaliveTime: duration(keepalive),
	}
	s.localASN.advise(fmt.Sprintf("appliances speak BGP only if their file has bgp: {asn: %d}", spec.LocalASN))
	if s.multihop && spec.ASN != spec.LocalASN {
		spec.Multihop = 255
	}
	if s.gracefulRestart {
		spec.GracefulRestart = &v1alpha1.GracefulRestart{Enabled: true}
	}
	if password := f.at("password"); password.peek() != "" {
		secret := f.name + "-bgp"
		spec.PasswordSecretRef = &v1alpha1.SecretKey{Name: secret}
		password.lose("is never shown; put it in the Secret " + secret + " in Weir's namespace, under the key password")
	}
	return spec
}

// addPeer adds the i-th BGPPeer that o causes. All but the first get a number after their name.
func (o *object) addPeer(i int, spec v1alpha1.BGPPeerSpec) {
	name := o.name
	if i > 0 {
		name = fmt.Sprintf("%s-%d", name, i+1)
	}
	p := &v1alpha1.BGPPeer{Spec: spec}
	p.TypeMeta, p.ObjectMeta = o.newManifest("BGPPeer", "", name)
	o.peers = append(o.peers, p)
}

// addNeighbours adds a peer with the same spec for each address of a list.
func addNeighbours(list *field, spec v1alpha1.BGPPeerSpec) {
	for i, addr := range list.required().addrs() {
		spec.Address = v1alpha1.IP(addr.String())
		list.addPeer(i, spec)
	}
}
