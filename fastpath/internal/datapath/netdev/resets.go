package netdev

import (
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// A card that Weir has reset gets this long to find its carrier again.
	carrierGrace = 3 * time.Second
	// No driver needs this long to attach a program or to bind a UMEM's sockets.
	hangTimeout = 10 * time.Second
)

// Resets records until when a lost carrier is Weir's own doing. Some drivers restart a card to
// attach or swap a program, to change a feature, or to bind a zero-copy socket.
type Resets struct {
	carrier func(ifindex int) bool
	awaited map[int][]int // by the ifindex of a link: the devices whose carrier is to come back

	mu       sync.Mutex        // for the readers of what follows
	until    map[int]time.Time // by the ifindex of a link
	deadline time.Time         // of the call that is running, if one is
}

// NewResets returns a record without any.
func NewResets() *Resets { return newResets(hasCarrier) }

func newResets(carrier func(ifindex int) bool) *Resets {
	return &Resets{carrier: carrier, awaited: make(map[int][]int), until: make(map[int]time.Time)}
}

// Until returns the time until which a link is being reset. Any goroutine may call it.
func (r *Resets) Until(link int) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.until[link]
}

func (r *Resets) set(link int, until time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.until[link] = until
}

func (r *Resets) setDeadline(deadline time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deadline = deadline
}

// Hangs reports whether a call has taken longer than any driver should. Any goroutine may call it.
func (r *Resets) Hangs() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.deadline.IsZero() && time.Now().After(r.deadline)
}

// During runs a call that may reset some ports, which are listed under each link that lies on them.
func (r *Resets) During(portsByLink map[int][]int, call func() error) error {
	r.Update()
	deadline := time.Now().Add(hangTimeout)
	var covered []int
	for link, ports := range portsByLink {
		if _, resetting := r.awaited[link]; !resetting && !r.carrier(link) {
			continue // it was down anyway
		}
		// A VLAN or a bond follows its port late, so both are waited for.
		r.awaited[link] = append(r.awaited[link], link)
		for _, port := range ports {
			if r.carrier(port) {
				r.awaited[link] = append(r.awaited[link], port)
			}
		}
		covered = append(covered, link)
		r.set(link, deadline)
	}

	r.setDeadline(deadline)
	err := call()
	r.setDeadline(time.Time{})

	for _, link := range covered {
		r.set(link, time.Now().Add(carrierGrace))
	}
	r.Update()
	return err
}

// Update ends the resets of links whose carrier is back, or whose time is up.
func (r *Resets) Update() {
	for link, devices := range r.awaited {
		if time.Now().After(r.Until(link)) {
			delete(r.awaited, link)
		} else if !slices.ContainsFunc(devices, func(ifindex int) bool { return !r.carrier(ifindex) }) {
			delete(r.awaited, link)
			r.set(link, time.Now())
		}
	}
}

func hasCarrier(ifindex int) bool {
	const up = unix.IFF_LOWER_UP | unix.IFF_RUNNING
	device, err := netlink.LinkByIndex(ifindex)
	return err == nil && device.Attrs().RawFlags&up == up
}
