package daemon

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// lockStateDir makes dir private, and ours until the file is closed or the process ends.
func lockStateDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the state folder: %w; run as root, or set stateDir", err)
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("open the state folder: %w", err)
	}
	if err := claim(f); err != nil {
		return nil, errors.Join(fmt.Errorf("state folder %s: %w", dir, err), f.Close())
	}
	return f, nil
}

func claim(dir *os.File) error {
	info, err := dir.Stat()
	if err != nil {
		return err
	}
	// Making a folder such as /run private would lock others out of their files.
	if names, _ := dir.Readdirnames(1); info.Mode().Perm() != 0o700 && (len(names) > 0 || info.Mode()&os.ModeSticky != 0) {
		return fmt.Errorf("it has mode %04o and is in use; name a folder inside it or, if it is Weir's alone, chmod it to 0700", info.Mode().Perm())
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return errors.New("another appliance is using it; stop that one, or give this one its own stateDir")
	} else if err != nil {
		return err
	}
	return dir.Chmod(0o700)
}
