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

// timer returns zero for none.
func (f *field) timer(least, most time.Duration) time.Duration {
	d := parse(f, model.ParseDuration)
	if d == 0 {
		return 0
	}
	near := min(max(d.Round(time.Second), least), most)
	if near != d {
		f.note(fmt.Sprintf("Weir takes whole seconds from %s to %s here, so it is %s", least, most, near))
	}
	return near
}

func duration(d time.Duration) v1alpha1.Duration {
	if d == 0 {
		return ""
	}
	return v1alpha1.Duration(d.String())
}

// session reads what all sources call the same. Without its Secret, a peer that had a password does not start.
func session(f *field, own, theirs *field, multihop, restarts bool) v1alpha1.BGPPeerSpec {
	hold := f.at("holdTime").timer(3*time.Second, math.MaxUint16*time.Second)
	keepalive := f.at("keepaliveTime").timer(time.Second, (cmp.Or(hold, model.DefaultHoldTime) / 2).Truncate(time.Second))
	spec := v1alpha1.BGPPeerSpec{ASN: theirs.required().asn(), LocalASN: own.required().asn(), HoldTime: duration(hold), KeepaliveTime: duration(keepalive)}
	own.advise(fmt.Sprintf("appliances speak BGP only if their file has bgp: {asn: %d}", spec.LocalASN))
	if multihop && spec.ASN != spec.LocalASN {
		spec.Multihop = 255
	}
	if restarts {
		spec.GracefulRestart = &v1alpha1.GracefulRestart{Enabled: true}
	}
	if password := f.at("password"); password.peek() != "" {
		spec.PasswordSecretRef = &v1alpha1.SecretKey{Name: f.name + "-bgp"}
		password.note(fmt.Sprintf("is never shown; put it in the Secret %s-bgp in Weir's namespace, under the key password", f.name))
	}
	return spec
}

func (o *object) addPeer(n int, spec v1alpha1.BGPPeerSpec) {
	p := &v1alpha1.BGPPeer{Spec: spec}
	p.TypeMeta, p.ObjectMeta = o.head("BGPPeer", "", numbered(o.name, n))
	o.peers = append(o.peers, p)
}

// addNeighbours gives each of a list the same session.
func addNeighbours(list *field, spec v1alpha1.BGPPeerSpec) {
	for n, addr := range list.required().addrs() {
		spec.Address = v1alpha1.IP(addr.String())
		list.addPeer(n, spec)
	}
}

// metalPeers returns the addresses of those that are carried over, by name.
func (m *Import) metalPeers() map[string]v1alpha1.IP {
	addrs, profiles := make(map[string]v1alpha1.IP), m.all(metalGroup, "BFDProfile")
	for _, o := range m.all(metalGroup, "BGPPeer") {
		f := o.spec()
		if obstacle := unlikePeer(f); obstacle != nil {
			obstacle.note("Weir needs an address and an AS number, on port 179 and outside any VRF, so this peer is left out")
			f.read = true
			continue
		}
		own := f.at("myASN")
		if local := f.at("localASN"); !local.blank() {
			own.read, own = true, local
		}
		spec := session(f, own, f.at("peerASN"), f.at("ebgpMultiHop").flag(), f.at("enableGracefulRestart").flag())
		spec.Address = v1alpha1.IP(f.at("peerAddress").required().addr().String())
		if source := f.at("sourceAddress").addr(); source.IsValid() {
			spec.SourceAddress = v1alpha1.IP(source.String())
		}
		if secret := f.at("passwordSecret"); !secret.blank() {
			spec.PasswordSecretRef, secret.read = &v1alpha1.SecretKey{Name: secret.at("name").required().word()}, true
			secret.advise("copy this Secret to Weir's namespace; until then the session does not start")
		}
		if name := f.at("bfdProfile"); !name.blank() {
			spec.BFD, spec.BFDTimers = true, bfdTimers(name.named(profiles, "Weir's own timers are used"))
		}
		f.at("dualStackAddressFamily").flag() // a session of Weir's always has both
		addrs[o.name] = spec.Address

		// Of several objects for one address, an appliance uses one that selects it.
		selectors := f.at("nodeSelectors").items()
		for n := range max(len(selectors), 1) {
			if len(selectors) > 0 {
				spec.NodeSelector = selectors[n].selector()
			}
			o.addPeer(n, spec)
		}
	}
	loseUnused(profiles, "no peer of the input has it")
	return addrs
}

func unlikePeer(f *field) *field {
	if port := f.at("peerPort"); cmp.Or(port.port(), 179) != 179 {
		return port
	}
	for _, key := range []string{"vrf", "interface", "dynamicASN"} {
		if !f.at(key).blank() {
			return f.at(key)
		}
	}
	return nil
}

// bfdTimers has MetalLB's defaults.
func bfdTimers(profile *object) *v1alpha1.BFDTimers {
	if profile == nil {
		return nil
	}
	interval := func(key string) v1alpha1.Duration {
		return v1alpha1.Duration(fmt.Sprint(cmp.Or(profile.spec(key).number(10, 60000), 300), "ms"))
	}
	return &v1alpha1.BFDTimers{TransmitInterval: interval("transmitInterval"), ReceiveInterval: interval("receiveInterval"), Multiplier: int32(profile.spec("detectMultiplier").number(2, 255))}
}
