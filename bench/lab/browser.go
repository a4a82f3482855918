package lab

import "os"

// Browse loads a page in Chromium, and returns its document. It saves a picture too, if it is given a path.
func (h *Host) Browse(t T, url, picture string) string {
	t.Helper()
	dir := TempDir(t)
	args := []string{
		"HOME=" + dir, "chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--no-proxy-server", "--user-data-dir=" + dir, "--enable-logging=stderr", "--hide-scrollbars", "--window-size=1280,860", "--dump-dom", url,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	if picture != "" {
		args = append(args, "--screenshot="+picture)
	}
	return h.Run(t, "env", args...)
}
