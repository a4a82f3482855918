package datapath

import (
	"errors"
	"fmt"
	"os"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/internal/clock"
	"github.com/weir-lb/weir/fastpath/internal/datapath/pins"
	"github.com/weir-lb/weir/fastpath/internal/flow"
	"github.com/weir-lb/weir/fastpath/internal/targets"
)

// MemoryOf returns the arrays in which the programs read the flow table.
func MemoryOf(m *bpf.Maps) flow.Memory {
	return flow.Memory{Header: m.Header, Index: m.Index, Slots: m.Slots, Targets: m.Targets, Names: m.Names}
}

// openMaps sets the maps and the flow table, to those of the last process if it left any that will do.
func (d *Datapath) openMaps() error {
	old, oldFlows := d.adoptMaps()
	if oldFlows == nil {
		return errors.Join(d.createMaps(), d.pinMaps())
	}
	d.Adopted = true
	if pins.HasExpired(old) {
		d.config.Log.Info("the last process has been gone for longer than persistFor, " +
			"so its addresses are taken only as they are configured")
		if err := releaseAll(old); err != nil {
			return errors.Join(err, old.Close())
		}
	}
	if oldFlows.Cap() != d.config.MaxFlows {
		return errors.Join(d.resizeMaps(old, oldFlows), old.Close())
	}
	d.maps = old
	d.Flows = oldFlows
	return nil
}

// adoptMaps returns nothing unless there is a pinned table that can be used.
func (d *Datapath) adoptMaps() (*bpf.Maps, *flow.Table) {
	if d.pins == nil {
		return nil, nil
	}
	log := d.config.Log
	maps, flows, err := loadMaps(d.pins.Path())
	switch {
	case err == nil:
		log.Info("adopted the flows of the last process", "flows", flows.Len(), "bpfDir", d.pins.Path())
	case !d.pins.Fresh || !errors.Is(err, os.ErrNotExist):
		log.Warn("the pinned flow table cannot be used, so it is replaced, and its NAT connections are lost",
			"bpfDir", d.pins.Path(), "reason", err)
	}
	return maps, flows
}

func loadMaps(dir string) (*bpf.Maps, *flow.Table, error) {
	maps, err := bpf.LoadMaps(dir)
	if err != nil {
		return nil, nil, err
	}
	if len(maps.Targets) != targets.Max*flow.TargetSize {
		return nil, nil, errors.Join(errors.New("it has another number of targets"), maps.Close())
	}
	flows, err := flow.Adopt(MemoryOf(maps))
	if err != nil {
		return nil, nil, errors.Join(err, maps.Close())
	}
	return maps, flows, nil
}

func (d *Datapath) createMaps() (err error) {
	d.maps, err = bpf.NewMaps(d.config.MaxFlows, targets.Max)
	if err != nil {
		return err
	}
	d.Flows = flow.New(MemoryOf(d.maps))
	return nil
}

func (d *Datapath) pinMaps() error {
	if d.pins == nil || d.maps == nil {
		return nil
	}
	return d.maps.Pin(d.pins.Path())
}

// resizeMaps replaces the last process's maps with ones of the configured size, and copies what they hold.
func (d *Datapath) resizeMaps(old *bpf.Maps, oldFlows *flow.Table) error {
	if err := d.createMaps(); err != nil {
		return err
	}
	lost := d.Flows.Inherit(oldFlows, flow.TickOf(clock.Now()))
	if lost > 0 {
		d.config.Log.Warn("maxFlows is too small for the flows of the last process", "lost", lost)
	}
	d.maps.SetDeadline(old.Deadline())

	claims, err := old.Claims()
	for _, claim := range claims {
		err = errors.Join(err, d.maps.Claim(claim))
	}
	if err != nil {
		return fmt.Errorf("take over the last process's addresses: %w", err)
	}
	return d.pinMaps()
}

// releaseAll leaves to the kernel all that the last process claimed: by now it may be somebody else's.
func releaseAll(maps *bpf.Maps) error {
	claims, err := maps.Claims()
	for _, claim := range claims {
		err = errors.Join(err, maps.Release(claim))
	}
	return errors.Join(err, maps.SetEgress(bpf.Egress{}))
}
