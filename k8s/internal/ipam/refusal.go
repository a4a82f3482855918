package ipam

import "fmt"

// The reasons of a Service's Ready condition, and of its Events.
const (
	ReasonAssigned     = "Assigned"
	ReasonOutsidePools = "OutsidePools"

	ReasonProbing        = "Probing"
	ReasonForeignAddress = "ForeignAddress"

	ReasonInvalid             = "InvalidRequest"
	ReasonBadPool             = "PoolNotUsable"
	ReasonNoPool              = "NoPool"
	ReasonNotAllowed          = "NamespaceNotAllowed"
	ReasonExhausted           = "PoolExhausted"
	ReasonNotInPool           = "AddressNotInPool"
	ReasonAddressInUse        = "AddressInUse"
	ReasonNotReserved         = "NotReserved"
	ReasonAttached            = "AttachedToGateway"
	ReasonSharingConflict     = "SharingConflict"
	ReasonPortInUse           = "PortInUse"
	ReasonForeignMember       = "ForeignMember"
	ReasonUnsupportedProtocol = "UnsupportedProtocol"
)

// A Refusal says what a Service does not get, and what to do about it.
type Refusal struct {
	Reason, Message string
}

func refuse(reason, format string, args ...any) *Refusal {
	return &Refusal{reason, fmt.Sprintf(format, args...)}
}

// endsWithRelease reports whether another Service could end r by giving up an address.
func (r *Refusal) endsWithRelease() bool {
	return r.Reason == ReasonExhausted || r.Reason == ReasonAddressInUse
}
