package model

import (
	"fmt"
	"net/netip"
	"time"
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

// A checker collects problems.
type checker struct {
	vip      int // the one that is being checked, or -1
	problems []Problem

	// lastPolicy has been checked already. The VIPs that share a policy follow each other.
	lastPolicy *FlowPolicy
}

func newChecker() *checker { return &checker{vip: -1} }

func (c *checker) add(field, message string) {
	c.problems = append(c.problems, Problem{VIP: c.vip, Field: field, Message: message})
}

func (c *checker) addf(field, format string, args ...any) {
	c.add(field, fmt.Sprintf(format, args...))
}

// upTo requires n to be from 1 to most.
func (c *checker) upTo(field string, n, most int) {
	if n < 1 || n > most {
		c.addf(field, "%d is outside 1-%d", n, most)
	}
}

// address requires a routable address, and reports whether addr is one.
func (c *checker) address(field string, addr netip.Addr) bool {
	switch {
	case !addr.IsValid():
		c.add(field, "is required")
	case !Routable(addr):
		c.addf(field, "%s is not a routable unicast address; "+
			"loopback, link-local and multicast ones cannot be forwarded", addr)
	default:
		return true
	}
	return false
}

// atMost limits the length of a list, and reports whether n is within the limit.
func (c *checker) atMost(field string, n, most int) bool {
	if n > most {
		c.addf(field, "has %d entries; the most is %d", n, most)
	}
	return n <= most
}

// capped returns at most n entries, so that a list which is too long costs no more to check than a valid one.
func capped[T any](list []T, n int) []T { return list[:min(len(list), n)] }

// within runs check, and puts the problems that it finds under a path.
func (c *checker) within(path string, check func()) {
	first := len(c.problems)
	check()
	for i := first; i < len(c.problems); i++ {
		c.problems[i].Field = path + "." + c.problems[i].Field
	}
}

func (c *checker) duration(field string, d, least, most, step time.Duration) {
	if d < least || d > most {
		c.addf(field, "%v is outside %v-%v", d, least, most)
	} else if d%step != 0 {
		c.addf(field, "%v is not a multiple of %v", d, step)
	}
}
