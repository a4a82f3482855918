package lab

import "os"

// TempDir returns a folder that is removed at the end. Its path is short enough for a Unix socket.
func TempDir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "weir-")
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// WriteFile writes text to a file, and returns its path.
func WriteFile(t T, path, text string) string {
	t.Helper()
	Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
