package fastpath

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	ebpflink "github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/bpf"
)

// pins is the folder in which programs and maps outlast the process.
type pins struct {
	dir   *os.File           // locked
	links map[int]pinnedLink // by ifindex: those that no device has claimed yet
}

type pinnedLink struct {
	ebpflink.Link
	extra int // as in device; it can be counted only on attaching
}

const linkName = bpf.PinPrefix + "xdp_%d_extra_%d"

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

// openPins makes the folder if need be, and finds the links in it.
func openPins(path string) (_ *pins, err error) {
	made := os.Mkdir(path, 0o700)
	if errors.Is(made, os.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", path, errNoBPFFS)
	} else if made != nil && !errors.Is(made, os.ErrExist) {
		return nil, made
	}
	p, err := lockPins(path)
	if err != nil {
		if made == nil {
			_ = os.Remove(path)
		}
		return nil, err
	}
	for _, name := range p.names() {
		var ifindex, extra int
		if _, err := fmt.Sscanf(name, linkName, &ifindex, &extra); err != nil {
			continue
		}
		if err := p.loadLink(name, ifindex, extra); err != nil {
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

func (p *pins) loadLink(name string, ifindex, extra int) error {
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
	if device, err := netlink.LinkByIndex(ifindex); err != nil || device.Attrs().Xdp == nil || device.Attrs().Xdp.ProgId != uint32(info.Program) {
		return errors.Join(fmt.Errorf("%s belongs to an appliance in another network namespace; give each its own bpfDir", p.dir.Name()), pinned.Close())
	}
	p.links[ifindex] = pinnedLink{pinned, extra}
	return nil
}

// take returns the link that the last process left on an interface. A nil pins has none.
func (p *pins) take(ifindex int) (l pinnedLink, found bool) {
	if p != nil {
		l, found = p.links[ifindex]
		delete(p.links, ifindex)
	}
	return l, found
}

func (p *pins) keep(d *device) error {
	if p == nil {
		return nil
	}
	return d.attached.Pin(p.path(fmt.Sprintf(linkName, d.ifindex, d.extra)))
}

// detachRest leaves the interfaces that only the last process used.
func (p *pins) detachRest() (err error) {
	for _, l := range p.links {
		err = errors.Join(err, release(l), l.Close())
	}
	clear(p.links)
	return err
}

// release ends a link at once, where unpinning alone would leave that to the kernel's leisure.
func release(l ebpflink.Link) error { return errors.Join(l.Detach(), l.Unpin()) }

// clear removes all that any version has pinned, and the folder unless it holds more.
func (p *pins) clear() (err error) {
	for _, name := range p.names() {
		if l, notLink := ebpflink.LoadPinnedLink(p.path(name), nil); notLink == nil {
			err = errors.Join(err, l.Detach(), l.Close())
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
	return len(p.names()) > 0, errors.Join(p.clear(), p.close())
}
