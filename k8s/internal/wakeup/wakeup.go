// Package wakeup tells a goroutine that it has work, without ever blocking the sender. It carries no data.
package wakeup

// A Signal can be received from once after any number of sends.
type Signal chan struct{}

// New returns a Signal that has not been sent.
func New() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
