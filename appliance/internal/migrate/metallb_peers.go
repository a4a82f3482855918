package migrate

import (
	"cmp"
	"fmt"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

const bgpPort = 179

// convertMetalPeers returns the addresses of the peers that are carried over, by name.
func (m *Import) convertMetalPeers() map[string]v1alpha1.IP {
	addrs := make(map[string]v1alpha1.IP)
	profiles := m.take(metalGroup, "BFDProfile")
	for _, o := range m.take(metalGroup, "BGPPeer") {
		if f := unsupportedPeerField(o); f != nil {
			f.lose("Weir needs an address and an AS number, on port 179 and outside any VRF, so this peer is left out")
			o.spec().markRead()
			continue
		}
		spec := metalPeerSpec(o.spec(), profiles)
		addrs[o.name] = spec.Address

		// A BGPPeer has one selector. Of several objects for one address, an appliance uses one that selects it.
		selectors := o.spec("nodeSelectors").selectors()
		if len(selectors) == 0 {
			o.addPeer(0, spec)
		}
		for i, selector := range selectors {
			spec.NodeSelector = selector
			o.addPeer(i, spec)
		}
	}
	loseUnused(profiles, "no peer of the input has it")
	return addrs
}

// unsupportedPeerField returns a field that keeps the peer from being carried over, or nil.
func unsupportedPeerField(o *object) *field {
	port := o.spec("peerPort")
	if cmp.Or(port.port(), bgpPort) != bgpPort {
		return port
	}
	for _, key := range []string{"vrf", "interface", "dynamicASN"} {
		if f := o.spec(key); !f.blank() {
			return f
		}
	}
	return nil
}

func metalPeerSpec(f *field, profiles []*object) v1alpha1.BGPPeerSpec {
	s := session{
		localASN:        f.at("myASN"),
		peerASN:         f.at("peerASN"),
		multihop:        f.at("ebgpMultiHop").boolean(),
		gracefulRestart: f.at("enableGracefulRestart").boolean(),
	}
	if override := f.at("localASN"); !override.blank() {
		s.localASN.markRead()
		s.localASN = override
	}
	spec := s.spec(f)
	spec.Address = v1alpha1.IP(f.at("peerAddress").required().addr().String())
	if source := f.at("sourceAddress").addr(); source.IsValid() {
		spec.SourceAddress = v1alpha1.IP(source.String())
	}
	if secret := f.at("passwordSecret"); !secret.blank() {
		spec.PasswordSecretRef = &v1alpha1.SecretKey{Name: secret.at("name").required().word()}
		secret.markRead()
		secret.advise("copy this Secret to Weir's namespace; until then the session does not start")
	}
	if profile := f.at("bfdProfile"); !profile.blank() {
		spec.BFD = true
		spec.BFDTimers = bfdTimers(profile.resolve(profiles, "Weir's own timers are used"))
	}
	f.at("dualStackAddressFamily").boolean() // either is right, since a session of Weir's always has both families
	return spec
}

func bfdTimers(profile *object) *v1alpha1.BFDTimers {
	if profile == nil {
		return nil
	}
	interval := func(key string) v1alpha1.Duration {
		const metalLBDefault = 300
		return v1alpha1.Duration(fmt.Sprint(cmp.Or(profile.spec(key).number(10, 60000), metalLBDefault), "ms"))
	}
	return &v1alpha1.BFDTimers{
		TransmitInterval: interval("transmitInterval"),
		ReceiveInterval:  interval("receiveInterval"),
		Multiplier:       int32(profile.spec("detectMultiplier").number(2, 255)),
	}
}
