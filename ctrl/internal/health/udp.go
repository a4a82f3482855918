package health

import (
	"context"
	"errors"
	"strings"
	"time"
)

// errUnrefused is a pass that took the whole timeout.
var errUnrefused = errors.New("not refused")

// exchange needs an answer only if it has something to say. Few servers answer an empty datagram, but a closed port refuses it.
func (p Probe) exchange(ctx context.Context, dial dialer) error {
	conn, err := dial(ctx, "udp")
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if _, err := conn.Write([]byte(p.Check.Send)); err != nil {
		return err
	}
	answer := make([]byte, 2048)
	switch n, err := conn.Read(answer); {
	case timedOut(err) && p.Check.Send == "" && p.Check.Expect == "":
		return errUnrefused
	case err != nil:
		return err
	case !strings.Contains(string(answer[:n]), p.Check.Expect):
		return errors.New("its answer lacks what is expected")
	}
	return nil
}
