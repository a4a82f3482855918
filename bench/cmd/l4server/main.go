//go:build kubelet

// Command l4server stands in for the images of Gateway API's conformance tests.
// It is their echo servers, or else a DNS server.
package main

import (
	"log"
	"os"

	"github.com/miekg/dns"
	"sigs.k8s.io/gateway-api/conformance/echo-basic/tcpserver"
	"sigs.k8s.io/gateway-api/conformance/echo-basic/udpechoserver"
)

func main() {
	switch {
	case os.Getenv("TCP_ECHO_SERVER") != "":
		tcpserver.Main()
	case os.Getenv("UDP_ECHO_SERVER") != "":
		udpechoserver.Main()
	default:
		log.Fatal(dns.ListenAndServe(":53", "udp", dns.HandlerFunc(answerEmpty)))
	}
}

func answerEmpty(w dns.ResponseWriter, question *dns.Msg) {
	_ = w.WriteMsg(new(dns.Msg).SetReply(question))
}
