package lab

import "os"

// Browse loads a page in Chromium, and returns its document.
func (h *Host) Browse(t T, url string) string {
	t.Helper()
	dir := TempDir(t)
	args := []string{
		"HOME=" + dir, "chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--user-data-dir=" + dir, "--enable-logging=stderr", "--dump-dom", url,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	return h.Run(t, "env", args...)
}
