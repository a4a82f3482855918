package fastpath

import (
	"errors"
	"fmt"
	"os"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/flow"
)

func memoryOf(m *bpf.Maps) flow.Memory {
	return flow.Memory{Header: m.Header, Index: m.Index, Slots: m.Slots, Targets: m.Targets, Names: m.Names}
}

// openMaps sets f.maps, to those of the last process if it left any that will do, and returns their table.
func (f *Forwarder) openMaps(c Config) (_ *flow.Table, err error) {
	old, flows := f.adopt(c)
	if flows != nil && hasLetGo(old) {
		c.Log.Info("the last process has been gone for longer than persistFor, so its addresses are taken only as they are configured")
		if err := releaseAll(old); err != nil {
			return nil, errors.Join(err, old.Close())
		}
	}
	if flows != nil && flows.Cap() == c.MaxFlows {
		f.maps, f.adopted = old, true
		return flows, nil
	}
	if old != nil {
		defer func() { err = errors.Join(err, old.Close()) }()
	}

	if f.maps, err = bpf.NewMaps(c.MaxFlows, maxTargets); err != nil {
		return nil, err
	}
	next := flow.New(memoryOf(f.maps))
	if f.adopted = flows != nil; f.adopted {
		if lost := next.Inherit(flows, flow.TickOf(monotonic())); lost > 0 {
			c.Log.Warn("maxFlows is too small for the flows of the last process", "lost", lost)
		}
		f.maps.SetDeadline(old.Deadline())
		if err := copyClaims(old, f.maps); err != nil {
			return nil, err
		}
	}
	if f.pool.pins == nil {
		return next, nil
	}
	return next, f.maps.Pin(c.PinDir)
}

// adopt returns no table unless there is one that can be used.
func (f *Forwarder) adopt(c Config) (old *bpf.Maps, flows *flow.Table) {
	if f.pool.pins == nil {
		return nil, nil
	}
	old, err := bpf.LoadMaps(c.PinDir)
	if err == nil && len(old.Targets) != maxTargets*flow.TargetSize {
		err = errors.New("it has another number of targets")
	}
	if err == nil {
		flows, err = flow.Adopt(memoryOf(old))
	}
	if err == nil {
		c.Log.Info("adopted the flows of the last process", "flows", flows.Len(), "bpfDir", c.PinDir)
	} else if !errors.Is(err, os.ErrNotExist) || !f.pool.pins.fresh {
		c.Log.Warn("the pinned flow table cannot be used, so it is replaced, and its NAT connections are lost", "bpfDir", c.PinDir, "reason", err)
	}
	return old, flows
}

func copyClaims(from, to *bpf.Maps) error {
	list, err := from.Claims()
	for _, claim := range list {
		err = errors.Join(err, to.Claim(claim))
	}
	if err != nil {
		return fmt.Errorf("take over the last process's addresses: %w", err)
	}
	return nil
}

// releaseAll leaves to the kernel all that the last process claimed: by now it may be somebody else's.
func releaseAll(maps *bpf.Maps) error {
	list, err := maps.Claims()
	for _, claim := range list {
		err = errors.Join(err, maps.Release(claim))
	}
	return errors.Join(err, maps.SetEgress(bpf.Egress{}))
}

// Settle says that the Updates so far have named all that is to be served. Until then, the
// flows of the last process are forwarded as it left them, and no packet is refused.
func (f *Forwarder) Settle() error {
	if !f.publisher.current.Load().unsettled {
		return nil
	}
	f.publisher.settle()
	return errors.Join(f.claims.releaseOthers(), f.claims.steer(f.publisher.current.Load()))
}
