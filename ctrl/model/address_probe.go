package model

import "net/netip"

// An AddressProbe asks whether any machine has an address.
type AddressProbe struct {
	Addr netip.Addr
	// Again says that it was in use when it was last asked for.
	Again bool
}
