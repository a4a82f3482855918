// Package statedir chooses and locks an appliance's state folder. It does not know what the folder holds.
package statedir

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A Choice has the folders that the command line and the environment give.
type Choice struct {
	Explicit string // wins over the file's; may be empty
	Default  string
}

// Resolve returns the folder to use, given the one that the file names, if any.
func (c Choice) Resolve(fromFile string) string { return cmp.Or(c.Explicit, fromFile, c.Default) }

// Canonical spells a folder that exists in one way, however it was named.
func Canonical(dir string) string {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	return dir
}

// Lock creates dir if need be, makes it private, and holds it until the file is closed or the process ends.
func Lock(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the state folder: %w; run as root, or set stateDir", err)
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("open the state folder: %w", err)
	}
	if err := lock(f); err != nil {
		return nil, errors.Join(fmt.Errorf("state folder %s: %w", dir, err), f.Close())
	}
	return f, nil
}

func lock(dir *os.File) error {
	info, err := dir.Stat()
	if err != nil {
		return err
	}
	// Making a folder such as /run private would lock others out of their files.
	names, _ := dir.Readdirnames(1) // an empty folder gives io.EOF
	inUse := len(names) > 0 || info.Mode()&os.ModeSticky != 0
	if inUse && info.Mode().Perm() != 0o700 {
		return fmt.Errorf("it has mode %04o and is in use; "+
			"name a folder inside it or, if it is Weir's alone, chmod it to 0700", info.Mode().Perm())
	}
	err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errors.New("another appliance is using it; stop that one, or give this one its own stateDir")
	}
	if err != nil {
		return err
	}
	return dir.Chmod(0o700)
}
