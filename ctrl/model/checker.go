package model

import (
	"fmt"
	"net/netip"
)

// A Problem is one thing that is wrong with a Config.
type Problem struct {
	// VIP is an index into Config.VIPs, or -1.
	VIP int
	// Field is a path within the VIP or else the Config, in the names that users write.
	Field string
	// Message says what is wrong and what would be right.
	Message string
}

func (p Problem) Error() string { return p.Field + ": " + p.Message }

type checker struct {
	vip      int
	problems []Problem

	lastGuard *FlowPolicy
}

func (c *checker) add(field, message string) {
	c.problems = append(c.problems, Problem{c.vip, field, message})
}

func (c *checker) upTo(field string, n, most int, advice string) {
	if n < 1 || n > most {
		c.add(field, fmt.Sprintf("%d is outside 1-%d%s", n, most, advice))
	}
}

func (c *checker) address(field string, addr netip.Addr) bool {
	switch {
	case !addr.IsValid():
		c.add(field, "is required")
	case !Routable(addr):
		c.add(field, fmt.Sprintf("%s is not a routable unicast address; loopback, link-local and multicast ones cannot be forwarded", addr))
	default:
		return true
	}
	return false
}
