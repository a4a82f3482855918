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
	return flow.Memory{
		Header:     m.Header,
		Index:      m.Index,
		Slots:      m.Slots,
		Extensions: m.Extensions,
		Targets:    m.Targets,
		Names:      m.Names,
	}
}

// A pinnedTable is what the last process left. Either its flows can be used in place, or its legacy must be copied.
type pinnedTable struct {
	maps   *bpf.Maps
	flows  *flow.Table
	legacy *flow.Legacy
}

// openMaps sets the maps and the flow table, to those of the last process if it left any that will do.
func (d *Datapath) openMaps() error {
	old, found := d.adoptMaps()
	if !found {
		return errors.Join(d.createMaps(), d.pinMaps())
	}
	d.Adopted = true
	if pins.HasExpired(old.maps) {
		d.config.Log.Info("the last process has been gone for longer than persistFor, " +
			"so its addresses are taken only as they are configured")
		if err := releaseAll(old.maps); err != nil {
			return errors.Join(err, old.maps.Close())
		}
	}
	if old.legacy != nil {
		return errors.Join(d.replaceMaps(old.maps, old.legacy), old.maps.Close())
	}
	d.maps = old.maps
	d.Flows = old.flows
	return nil
}

// adoptMaps returns false unless there is a pinned table that can be used.
func (d *Datapath) adoptMaps() (pinnedTable, bool) {
	if d.pins == nil {
		return pinnedTable{}, false
	}
	log := d.config.Log
	old, flows, err := loadMaps(d.pins.Path(), d.config.MaxFlows)
	switch {
	case err == nil:
		log.Info("adopted the flows of the last process", "flows", flows, "bpfDir", d.pins.Path())
	case !d.pins.Fresh || !errors.Is(err, os.ErrNotExist):
		log.Warn("the pinned flow table cannot be used, so it is replaced, and its NAT connections are lost",
			"bpfDir", d.pins.Path(), "reason", err)
	}
	return old, err == nil
}

// loadMaps also counts the flows.
func loadMaps(dir string, maxFlows int) (old pinnedTable, flows int, err error) {
	old.maps, err = bpf.LoadMaps(dir)
	if err != nil {
		return pinnedTable{}, 0, err
	}
	switch memory := MemoryOf(old.maps); {
	case len(memory.Targets) != targets.Max*flow.TargetSize:
		err = errors.New("it has another number of targets")
	case flow.Fits(memory, maxFlows):
		old.flows, err = flow.Adopt(memory)
	default:
		old.legacy, err = flow.OpenLegacy(memory)
	}
	if err != nil {
		return pinnedTable{}, 0, errors.Join(err, old.maps.Close())
	}
	if old.legacy != nil {
		return old, old.legacy.Flows, nil
	}
	return old, old.flows.Len(), nil
}

func (d *Datapath) createMaps() (err error) {
	d.maps, err = bpf.NewMaps(d.config.MaxFlows, targets.Max)
	if err != nil {
		return err
	}
	d.Flows, err = flow.New(MemoryOf(d.maps))
	return err
}

func (d *Datapath) pinMaps() error {
	if d.pins == nil || d.maps == nil {
		return nil
	}
	return d.maps.Pin(d.pins.Path())
}

// replaceMaps makes maps of the present layout and the configured size, and copies what the last process's hold.
func (d *Datapath) replaceMaps(old *bpf.Maps, oldFlows *flow.Legacy) error {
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
	if err := errors.Join(err, d.maps.CopyEgress(old)); err != nil {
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
