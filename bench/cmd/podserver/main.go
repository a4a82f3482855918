// Command podserver is what the lab's real pods run. It answers HTTP with the
// pod's name. Without -listen it only waits, and so also holds a pod's sandbox.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	listen := flag.String("listen", "", "the `address` to serve on")
	flag.Parse()
	name, _ := os.Hostname()
	answer := func(w http.ResponseWriter, r *http.Request) {
		delay, _ := time.ParseDuration(r.FormValue("delay"))
		time.Sleep(delay)
		_, _ = fmt.Fprint(w, name)
	}
	server := &http.Server{Addr: *listen, ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(answer)}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	if *listen != "" {
		go func() { log.Print(server.ListenAndServe()) }()
	}
	<-stop
	if err := server.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
}
