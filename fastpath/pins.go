package fastpath

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"
	ebpflink "github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/bpf"
)

// pins is the folder in which programs and maps outlast the process.
type pins struct {
	dir   *os.File           // locked
	links map[int]pinnedLink // by ifindex: those that no device has claimed yet

	fresh     bool // no earlier process has left anything in it
	discarded bool // it is to be cleared at the end
}

// A pinnedLink's name holds what can be learned of a device only on attaching.
type pinnedLink struct {
	ebpflink.Link
	extra     int // as in device, like the next
	turnedOff tagOffloads
}

const linkName = bpf.PinPrefix + "xdp_%d_extra_%d_tags_%d"

// parseLinkName also reads the names of releases that turned no offload off, which end before the tags.
func parseLinkName(name string) (ifindex int, l pinnedLink, ok bool) {
	n, _ := fmt.Sscanf(name, linkName, &ifindex, &l.extra, &l.turnedOff)
	return ifindex, l, n >= 2
}

func lockPins(path string) (*pins, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var mount unix.Statfs_t
	if err = unix.Fstatfs(int(dir.Fd()), &mount); err == nil && uint32(mount.Type) != unix.BPF_FS_MAGIC {
		err = errNoBPFFS
	} else if err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		err = errors.New("a running appliance is using it; stop that one, or give each its own bpfDir")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), dir.Close())
	}
	return &pins{dir: dir, links: make(map[int]pinnedLink)}, nil
}

var errNoBPFFS = errors.New("is not on a BPF file system; mount one, as with 'mount -t bpf bpf /sys/fs/bpf', or set bpfDir")

// openPins makes the folder if need be, and finds the links in it. See checkOwner for owner.
func openPins(path, owner string) (*pins, error) {
	made := os.Mkdir(path, 0o700)
	if made != nil && !errors.Is(made, os.ErrExist) {
		if !onBPFFS(filepath.Dir(path)) {
			return nil, fmt.Errorf("%s: %w", path, errNoBPFFS)
		}
		return nil, made
	}
	p, err := loadPins(path, owner)
	if errors.Is(err, errNoBPFFS) && made == nil {
		_ = os.Remove(path)
	}
	return p, err
}

func onBPFFS(path string) bool {
	var mount unix.Statfs_t
	return unix.Statfs(path, &mount) == nil && uint32(mount.Type) == unix.BPF_FS_MAGIC
}

// loadPins is openPins for a folder that exists.
func loadPins(path, owner string) (*pins, error) {
	p, err := lockPins(path)
	if err != nil {
		return nil, err
	}
	if err := checkOwner(path, owner); err != nil {
		return nil, errors.Join(err, p.close())
	}
	p.fresh = len(p.names()) == 0
	for _, name := range p.names() {
		ifindex, l, ok := parseLinkName(name)
		if !ok {
			continue
		}
		if err := p.loadLink(name, ifindex, l); err != nil {
			return nil, errors.Join(err, p.close())
		}
	}
	return p, nil
}

func (p *pins) path(name string) string { return filepath.Join(p.dir.Name(), name) }

func (p *pins) names() []string {
	names, _ := fs.Glob(os.DirFS(p.dir.Name()), bpf.PinPrefix+"*") // fails only for a bad pattern
	return names
}

func (p *pins) loadLink(name string, ifindex int, l pinnedLink) error {
	pinned, err := ebpflink.LoadPinnedLink(p.path(name), nil)
	if err != nil {
		return fmt.Errorf("%s: %w", p.path(name), err)
	}
	info, err := pinned.Info()
	if err != nil {
		return errors.Join(fmt.Errorf("%s: %w", p.path(name), err), pinned.Close())
	}
	if xdp := info.XDP(); xdp == nil || xdp.Ifindex == 0 { // its interface is gone
		return errors.Join(pinned.Unpin(), pinned.Close())
	}
	if !runsHere(ifindex, info.Program) {
		return errors.Join(fmt.Errorf("%s belongs to an appliance in another network namespace; give each its own bpfDir", p.dir.Name()), pinned.Close())
	}
	l.Link = pinned
	p.links[ifindex] = l
	return nil
}

// runsHere reports whether a device of this network namespace has a program.
func runsHere(ifindex int, program ebpf.ProgramID) bool {
	device, err := netlink.LinkByIndex(ifindex)
	return err == nil && device.Attrs().Xdp != nil && device.Attrs().Xdp.ProgId == uint32(program)
}

// programOf returns zero if the kernel does not say.
func programOf(l ebpflink.Link) ebpf.ProgramID {
	info, err := l.Info()
	if err != nil {
		return 0
	}
	return info.Program
}

// take returns the link that the last process left on an interface. A nil pins has none.
func (p *pins) take(ifindex int) (l pinnedLink, found bool) {
	if p != nil {
		l, found = p.links[ifindex]
		delete(p.links, ifindex)
	}
	return l, found
}

// giveBack undoes take.
func (p *pins) giveBack(ifindex int, l pinnedLink) { p.links[ifindex] = l }

// sameSteering returns the program on a pinned link if this process would load the same, or else nil.
func (p *pins) sameSteering(l ebpflink.Link, maps *bpf.Maps) *bpf.Steering {
	steering, _ := bpf.LoadSteering(maps, p.dir.Name(), programOf(l)) // whatever is wrong, a new program mends it
	return steering
}

// keep pins a device's link, and the maps of a new program that the next process could reuse.
func (p *pins) keep(d *device, maps *bpf.Maps, reusable bool) error {
	if p != nil && reusable && d.steering.Program() != nil {
		if err := d.steering.Pin(maps, p.dir.Name()); err != nil {
			return fmt.Errorf("%s: %w", d.name, err)
		}
	}
	return p.keepLink(d)
}

// keepLink pins a device's link, or renames its pin.
func (p *pins) keepLink(d *device) error {
	if p == nil {
		return nil
	}
	if err := d.attached.Pin(p.path(fmt.Sprintf(linkName, d.ifindex, d.extra, d.turnedOff))); err != nil {
		return fmt.Errorf("%s: pin the program: %w", d.name, err)
	}
	return nil
}

// tidy removes the maps of programs that no longer run.
func (p *pins) tidy(attached []*device) error {
	if p == nil {
		return nil
	}
	var running []ebpf.ProgramID
	for _, d := range attached {
		running = append(running, programOf(d.attached))
	}
	return bpf.UnpinSteering(p.dir.Name(), running)
}

// detachRest leaves the interfaces that only the last process used.
func (p *pins) detachRest(cards *inspector, attached []*device) (err error) {
	if p == nil {
		return nil
	}
	for ifindex, l := range p.links {
		err = errors.Join(err, release(l), l.Close(), cards.restoreTagOffloads(ifindex, l.turnedOff))
	}
	clear(p.links)
	return errors.Join(err, p.tidy(attached))
}

// release ends a link at once, where unpinning alone would leave that to the kernel's leisure.
func release(l ebpflink.Link) error { return errors.Join(l.Detach(), l.Unpin()) }

// clear removes all that any version has pinned, and the folder unless it holds more.
func (p *pins) clear(cards *inspector) (err error) {
	for _, name := range p.names() {
		if l, notLink := ebpflink.LoadPinnedLink(p.path(name), nil); notLink == nil {
			ifindex, left, _ := parseLinkName(name)
			here := runsHere(ifindex, programOf(l))
			err = errors.Join(err, l.Detach(), l.Close())
			if here {
				err = errors.Join(err, cards.restoreTagOffloads(ifindex, left.turnedOff))
			}
		}
		err = errors.Join(err, os.Remove(p.path(name)))
	}
	_ = os.Remove(p.dir.Name())
	return err
}

func (p *pins) close() (err error) {
	for _, l := range p.links {
		err = errors.Join(err, l.Close())
	}
	return errors.Join(err, p.dir.Close())
}

// Detach removes the programs and the flows that a Forwarder with this PinDir left, and reports whether there were any.
func Detach(dir string) (found bool, err error) {
	p, err := lockPins(dir)
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	cards, err := newInspector()
	if err != nil {
		return false, errors.Join(err, p.close())
	}
	found = len(p.names()) > 0
	return found, errors.Join(p.clear(cards), p.close(), cards.close())
}
