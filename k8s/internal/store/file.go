package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

type savedFile interface{ savedModel | savedSecrets }

// write replaces a file atomically.
func write[F savedFile](dir, name string, content F) error {
	path := filepath.Join(dir, name)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if err := json.NewEncoder(file).Encode(content); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// read accepts the versions from 1 to latest. It returns nil if there is no such file.
func read[F savedFile](dir, name string, latest int) (*F, error) {
	removeTemporary(dir, name)
	path := filepath.Join(dir, name)
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}

	damaged := fmt.Errorf("%s is damaged", path) // the decoder's error could quote a password
	var header struct{ Version int }
	if err := json.Unmarshal(text, &header); err != nil {
		return nil, damaged
	}
	if header.Version > latest {
		return nil, fmt.Errorf("%s has version %d, from a later Weir; this one reads %d", path, header.Version, latest)
	}
	if header.Version < 1 {
		return nil, fmt.Errorf("%w: it has no version", damaged)
	}
	var content F
	err = json.Unmarshal(text, &content)
	if unknown, ok := errors.AsType[unknownOptionError](err); ok {
		return nil, fmt.Errorf("%s %w", path, unknown)
	}
	if err != nil {
		return nil, damaged
	}
	return &content, nil
}

// removeTemporary removes the files of a process that was killed while saving.
func removeTemporary(dir, name string) {
	leftovers, _ := fs.Glob(os.DirFS(dir), "."+name+"*") // it fails only for a bad pattern
	for _, leftover := range leftovers {
		_ = os.Remove(filepath.Join(dir, leftover))
	}
}
