package fastpath

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/weir-lb/weir/bpf"
)

// Persistence is whether the programs and the flows outlast the process.
type Persistence int

// The choices.
const (
	// PersistAlways fails unless PinDir can be used, and takes over the pins of any Owner.
	PersistAlways Persistence = iota
	// PersistIfPossible does without PinDir if that cannot be used, or is another appliance's.
	PersistIfPossible
	// PersistNever removes what this appliance has left in PinDir.
	PersistNever
)

// choosePins returns nil if nothing is to be pinned.
func (p *workerPool) choosePins() (*pins, error) {
	c := p.config
	switch {
	case c.PinDir == "":
		return nil, nil
	case c.Persistence == PersistNever:
		return nil, p.removeOwnPins()
	case c.Persistence == PersistAlways:
		return openPins(c.PinDir, anyOwner)
	}
	own, err := p.ownPins(openPins)
	if err != nil {
		c.Log.Warn("persist is off, so a restart ends NAT connections; if that is intended, set persist: false", "reason", err)
	}
	return own, nil
}

// ownPins opens PinDir unless it is another appliance's. Pins that name no owner are known by their interfaces.
func (p *workerPool) ownPins(open func(path, owner string) (*pins, error)) (*pins, error) {
	found, err := open(p.config.PinDir, p.config.Owner)
	if err != nil || ownerOf(p.config.PinDir) != anyOwner || len(found.links) == 0 {
		return found, err
	}
	w, err := readWiring(p.cards, p.traces)
	if err != nil {
		return nil, errors.Join(err, found.close())
	}
	for ifindex := range found.links {
		if w.portOf(ifindex) >= 0 {
			return found, nil
		}
	}
	err = fmt.Errorf("%s belongs to an appliance on other interfaces; %s", p.config.PinDir, foreignPinsAdvice)
	return nil, errors.Join(err, found.close())
}

func (p *workerPool) removeOwnPins() error {
	own, _ := p.ownPins(loadPins) // it fails if there are none, or they are another appliance's
	if own == nil {
		return nil
	}
	if own.fresh {
		return own.close()
	}
	p.config.Log.Info("persist is off, so the last process's programs and flows are removed", "bpfDir", p.config.PinDir)
	return errors.Join(own.clear(p.cards), own.close())
}

const (
	// A BPF file system has no plain files, so the owner is the target of a symbolic link.
	ownerName = bpf.PinPrefix + "owner"
	anyOwner  = ""
)

const foreignPinsAdvice = "give each its own bpfDir, or run 'weir detach' if that one is gone for good"

func ownerOf(dir string) string {
	owner, _ := os.Readlink(filepath.Join(dir, ownerName)) // without the link it is anyOwner
	return owner
}

// checkOwner refuses a folder whose pins name another owner.
func checkOwner(dir, owner string) error {
	found := ownerOf(dir)
	if found == anyOwner || owner == anyOwner || found == owner {
		return nil
	}
	return fmt.Errorf("%s belongs to the appliance with the state folder %s; %s", dir, found, foreignPinsAdvice)
}

func (p *pins) setOwner(owner string) error {
	if p == nil || owner == anyOwner || ownerOf(p.dir.Name()) == owner {
		return nil
	}
	path := p.path(ownerName)
	_ = os.Remove(path) // if one stays, the next step fails
	if err := os.Symlink(owner, path); err != nil {
		return fmt.Errorf("persist: %w", err)
	}
	return nil
}

// PinDir returns the folder in which the programs and the flows are pinned. It is empty if they are not.
func (f *Forwarder) PinDir() string {
	if f.pool.pins == nil {
		return ""
	}
	return f.pool.config.PinDir
}

// Discard has Close remove the pins. Should the process be killed before that, they let go at once.
func (f *Forwarder) Discard() {
	if f.pool.pins != nil {
		f.pool.pins.discarded = true
		f.lease.revoke()
	}
}

// Abort is Close for a start that has failed. It leaves pins only if it found some.
func (f *Forwarder) Abort() error {
	if f.pool.pins != nil && f.pool.pins.fresh {
		f.Discard()
	}
	return f.Close()
}
