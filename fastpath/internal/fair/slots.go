package fair

import (
	"time"

	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/packet"
	"github.com/weir-lb/weir/fastpath/internal/table"
)

// So many flows of each kind are compared to find one that gives way, and up to so many while a better may exist.
const (
	sampleSize    = 8
	maxSampleSize = 32
)

// A Keeper makes room in the flow table, for one goroutine.
type Keeper struct {
	flows *flow.Writer
	// DryRun has it evict nothing, and answer as if it had.
	DryRun bool

	// A search that has failed for a service is not repeated in the same tick.
	failed [64]struct {
		service flow.Ref
		at      flow.Tick
	}
}

// NewKeeper returns one that evicts through the Writer that will add the flows.
func NewKeeper(flows *flow.Writer) *Keeper { return &Keeper{flows: flows} }

// MakeRoom says whether a service may have one more assured flow from a source. It may evict another for that.
func (k *Keeper) MakeRoom(t *table.Table, s *table.Service, source packet.Endpoint, now flow.Tick) Refusal {
	flows := k.flows.Table
	if !IsShort(flows.Held(), flows.Cap()) {
		return Admitted
	}
	if revoked := k.revoke(t, s, now); revoked {
		return Admitted
	}

	free := flows.Cap() - flows.Held()
	reserve := flows.Cap() / 16
	open := free - min(flows.HeldByOwner(s.Ref().ID()), reserve)
	switch {
	case free <= 0:
		return NoneLeft
	case open <= 0:
		return ServiceShare
	case s.Action.Translates() && !sourceMay(flows, source, flow.AllSlots, open, reserve):
		return SourceShare
	}
	return Admitted
}

func (k *Keeper) revoke(t *table.Table, s *table.Service, now flow.Tick) (revoked bool) {
	failed := &k.failed[s.Ref().ID()%uint32(len(k.failed))]
	if failed.service == s.Ref() && failed.at == now {
		return false
	}
	for kind := range flow.RevocableKinds {
		v, found := k.findVictim(kind, t, s, now)
		if !found {
			continue
		}
		if !k.DryRun {
			k.flows.Revoke(&v.flow) // it fails only if a packet has just moved the flow on, and then the next makes up
		}
		return true
	}
	failed.service = s.Ref()
	failed.at = now
	return false
}

// A victim is a flow that could give way.
type victim struct {
	flow      flow.Flow
	owner     uint32
	ownerHeld int
	harmless  bool // by all that is known, its ends would not notice
	idle      time.Duration
}

// yieldsBefore puts the service that holds most first, so that a flood of one's own flows costs no other any.
func (v *victim) yieldsBefore(other *victim) bool {
	switch {
	case v.owner != other.owner && v.ownerHeld != other.ownerHeld: // one owner's count moves between two samples
		return v.ownerHeld > other.ownerHeld
	case v.harmless != other.harmless:
		return v.harmless
	}
	return v.idle > other.idle
}

func (k *Keeper) findVictim(kind flow.Revocable, t *table.Table, s *table.Service, now flow.Tick) (best victim, found bool) {
	var v victim
	for n := 0; n < sampleSize || !k.isIdeal(&best) && n < maxSampleSize; n++ {
		if sampled := k.flows.Sample(kind, &v.flow); !sampled {
			continue
		}
		v.owner = k.flows.Owner(&v.flow)
		v.ownerHeld = k.flows.HeldByOwner(v.owner)
		v.idle = k.flows.Idle(&v.flow, now)
		var yields bool
		if kind == flow.Cached {
			v.harmless = k.followsHash(t, &v.flow)
			yields = k.cachedYields(&v, s)
		} else {
			need := k.flows.Need(&v.flow, now)
			v.harmless = need == flow.Spent
			yields = need != flow.Needed && (v.belongsTo(s) || k.holdsMore(&v, s))
		}
		if yields && (!found || v.yieldsBefore(&best)) {
			best, found = v, true
		}
	}
	return best, found
}

// isIdeal reports whether v is harmless, and no service can hold more than its own.
func (k *Keeper) isIdeal(v *victim) bool { return v.harmless && 2*v.ownerHeld >= k.flows.Held() }

// cachedYields reports whether a flow without NAT gives way to a new one of s.
// A flow under NAT cannot do without its slot, whereas one that follows the hash can.
func (k *Keeper) cachedYields(v *victim, s *table.Service) bool {
	switch {
	case k.holdsMore(v, s):
		return true
	case s.Action.Translates():
		return v.harmless
	}
	return v.belongsTo(s) && v.harmless && v.flow.Status().State() == flow.Dormant
}

func (v *victim) belongsTo(s *table.Service) bool { return v.owner == s.Ref().ID() }

// holdsMore leaves a margin, so that two services with like shares do not evict each other's flows in turn.
func (k *Keeper) holdsMore(v *victim, s *table.Service) bool {
	held := k.flows.HeldByOwner(s.Ref().ID())
	return !v.belongsTo(s) && v.ownerHeld > held+held/8
}

// followsHash reports whether the next packet would reach f's backend without f.
func (k *Keeper) followsHash(t *table.Table, f *flow.Flow) bool {
	client, live := k.flows.Tuple(f)
	if !live {
		return false
	}
	s := t.Owner(client.Dst(), k.flows.Owner(f))
	if s == nil || s.Maglev == nil || s.Affinity != 0 || s.Action.Translates() {
		return false
	}
	return s.Usable[s.Maglev.Pick(&client)].Ref() == f.Target
}
