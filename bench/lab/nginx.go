package lab

import (
	"fmt"
	"path/filepath"
)

const nginxConfig = `daemon off; master_process off; pid %[1]s/pid; error_log stderr;
events { worker_connections 1000; }
http {
	access_log off;
	client_body_temp_path %[1]s; proxy_temp_path %[1]s;
	fastcgi_temp_path %[1]s; uwsgi_temp_path %[1]s; scgi_temp_path %[1]s;
	server { listen 80; listen [::]:80; location / { return 200 "%[2]s"; } %[3]s }
}`

// Nginx runs one on port 80, with further directives for its server. By default it answers with the host's name.
func (h *Host) Nginx(t T, directives string) {
	t.Helper()
	dir := TempDir(t)
	config := WriteFile(t, filepath.Join(dir, "nginx.conf"), fmt.Sprintf(nginxConfig, dir, h.Name, directives))
	h.Start(t, "nginx", "-e", "stderr", "-c", config)
	Eventually(t, func() error {
		response, err := h.HTTP(Patience).Get("http://127.0.0.1/")
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
}
