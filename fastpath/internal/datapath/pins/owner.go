package pins

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/weir-lb/weir/bpf"
)

// AnyOwner is the owner of pins that name none. It may take over those of any other.
const AnyOwner = ""

// ForeignAdvice says what to do about another appliance's pins.
const ForeignAdvice = "give each its own bpfDir, or run 'weir detach' if that one is gone for good"

// A BPF file system has no plain files, so the owner is the target of a symbolic link.
const ownerName = bpf.PinPrefix + "owner"

// OwnerOf returns that of the pins in a folder.
func OwnerOf(path string) string {
	owner, _ := os.Readlink(filepath.Join(path, ownerName)) // without the link it is AnyOwner
	return owner
}

// CheckOwner refuses a folder whose pins name another owner.
func CheckOwner(path, owner string) error {
	found := OwnerOf(path)
	if found == AnyOwner || owner == AnyOwner || found == owner {
		return nil
	}
	return fmt.Errorf("%s belongs to the appliance with the state folder %s; %s", path, found, ForeignAdvice)
}

// SetOwner names the owner in the folder.
func (d *Dir) SetOwner(owner string) error {
	if d == nil || owner == AnyOwner || OwnerOf(d.Path()) == owner {
		return nil
	}
	path := d.pathOf(ownerName)
	_ = os.Remove(path) // if one stays, the next step fails
	return os.Symlink(owner, path)
}
