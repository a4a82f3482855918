package bpf

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// Decap ends IPIP and GRE tunnels, for as long as it is open.
type Decap struct {
	objects  decapObjects
	attached map[int]link.Link // by interface
}

// NewDecap loads the program for packets from sources that hold one for vips.
// It is not attached to anything.
func NewDecap(sources, vips []netip.Prefix) (*Decap, error) {
	d := &Decap{attached: make(map[int]link.Link)}
	if err := loadDecapObjects(&d.objects, nil); errors.Is(err, unix.EPERM) {
		return nil, fmt.Errorf("load BPF program: %w; run as root, or with CAP_BPF and CAP_NET_ADMIN", unix.EPERM)
	} else if err != nil {
		return nil, fmt.Errorf("load BPF program, which needs Linux 6.6 or later: %w", err)
	}
	if err := errors.Join(putRanges(d.objects.Sources, sources), putRanges(d.objects.Vips, vips)); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func putRanges(m *ebpf.Map, prefixes []netip.Prefix) error {
	if most := int(m.MaxEntries()); len(prefixes) > most {
		return fmt.Errorf("%d ranges in one list; the most is %d", len(prefixes), most)
	}
	for _, p := range prefixes {
		key := decapRange{Length: uint32(32 + p.Bits()), Version: 4}
		copy(key.Addr[:], p.Addr().AsSlice())
		if p.Addr().Is6() {
			key.Version = 6
		}
		if err := m.Put(key, uint8(0)); err != nil {
			return fmt.Errorf("list %s: %w", p, err)
		}
	}
	return nil
}

// Attached reports whether the program is on an interface. It is not on a new one that has an old one's index.
func (d *Decap) Attached(ifindex int) bool {
	attached := d.attached[ifindex]
	if attached == nil {
		return false
	}
	info, err := attached.Info()
	return err != nil || info.TCX().Ifindex != 0
}

// Attach goes ahead of an interface's other programs, so that they see the inner packet.
func (d *Decap) Attach(ifindex int) error {
	if old := d.attached[ifindex]; old != nil {
		defer func() { _ = old.Close() }() // its interface is gone
	}
	attached, err := link.AttachTCX(link.TCXOptions{
		Interface: ifindex,
		Program:   d.objects.WeirDecap,
		Attach:    ebpf.AttachTCXIngress,
		Anchor:    link.Head(),
	})
	if errors.Is(err, ebpf.ErrNotSupported) {
		return errors.New("this kernel lacks TCX, which came with Linux 6.6; upgrade, or use a tunnel device")
	} else if err != nil {
		return fmt.Errorf("attach BPF program: %w", err)
	}
	d.attached[ifindex] = attached
	return nil
}

// DecapCounts says what became of the packets of any IPIP or GRE tunnel.
type DecapCounts struct {
	Opened, OtherSource, OtherVIP, Failed uint64
	// Fragments are of tunnels from the sources, and cannot be opened.
	Fragments uint64
}

// Counts are totals since NewDecap.
func (d *Decap) Counts() (c DecapCounts, err error) {
	// These are in the order of enum outcome in decap.c.
	for outcome, count := range []*uint64{&c.Opened, &c.OtherSource, &c.OtherVIP, &c.Failed, &c.Fragments} {
		*count, err = sum(d.objects.Outcomes, uint32(outcome))
		if err != nil {
			break
		}
	}
	return c, err
}

// Close leaves nothing attached.
func (d *Decap) Close() (err error) {
	for _, attached := range d.attached {
		err = errors.Join(err, attached.Close())
	}
	return errors.Join(err, d.objects.Close())
}
