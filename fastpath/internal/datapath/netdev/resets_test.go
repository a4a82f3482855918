package netdev

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyACarrierThatWeirDroppedIsExcused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const vlan, port = 7, 2
		up := map[int]bool{vlan: true, port: true}
		r := newResets(func(ifindex int) bool { return up[ifindex] })
		left := func() time.Duration { return max(time.Until(r.Until(vlan)), 0) }
		during := func(call func()) {
			_ = r.During(map[int][]int{vlan: {port}}, func() error { call(); return nil })
		}

		during(func() { same(t, "while the call runs", left(), hangTimeout) })
		same(t, "after a call that dropped nothing", left(), 0)

		during(func() { up[port] = false })
		same(t, "before the VLAN has followed its port", left(), carrierGrace)
		up[vlan] = false
		time.Sleep(time.Second)
		during(func() {})
		same(t, "after a second call", left(), carrierGrace)
		up[port] = true
		r.Update()
		same(t, "while only the port is back", left(), carrierGrace)
		up[vlan] = true
		r.Update()
		same(t, "once both are back", left(), 0)

		during(func() { clear(up) })
		time.Sleep(carrierGrace + time.Second)
		during(func() { same(t, "for a link that stayed down", left(), 0) })

		during(func() {
			time.Sleep(hangTimeout + time.Second)
			same(t, "a call that goes on hangs", r.Hangs(), true)
		})
		same(t, "it hangs once it has returned", r.Hangs(), false)
	})
}
