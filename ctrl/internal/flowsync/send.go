package flowsync

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"iter"
	"math"
	"net"
	"slices"
	"time"
)

const (
	affinityInterval = time.Second
	// Whoever is no listed peer may have only so many handshakes under way, and so cannot keep one out.
	maxStrangers = 8
)

// listen serves all who have the key, until ctx ends.
func (s *Syncer) listen(ctx context.Context, port uint16, config *tls.Config) {
	strangers := make(chan struct{}, maxStrangers)
	for ; ctx.Err() == nil; sleep(ctx, redialInterval, nil) {
		listener, err := net.Listen("tcp", fmt.Sprint(":", port))
		if s.setListening(ctx, err); err != nil {
			continue
		}
		stop := context.AfterFunc(ctx, func() { _ = listener.Close() })
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			greeted := func() {}
			if !s.expects(conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()) {
				select {
				case strangers <- struct{}{}:
					greeted = func() { <-strangers }
				default:
					_ = conn.Close()
					continue
				}
			}
			s.running.Go(func() { s.serve(ctx, tls.Server(conn, config), greeted) })
		}
		stop()
		_ = listener.Close()
	}
}

func (s *Syncer) serve(ctx context.Context, conn *tls.Conn, greeted func()) {
	defer conn.NetConn().Close()
	limited, cancel := context.WithTimeout(ctx, silence)
	err := conn.HandshakeContext(limited)
	cancel()
	if greeted(); err != nil {
		s.turnedAway.Add(1)
		return
	}

	ctx, drop := context.WithCancelCause(ctx)
	defer drop(nil)
	context.AfterFunc(ctx, func() { _ = conn.NetConn().Close() })
	out := &sender{Table: s.table, conn: conn, queue: s.feed.subscribe(drop), again: make(chan struct{}, 1)}
	defer s.feed.unsubscribe(out.queue)
	s.running.Go(func() { drop(out.heed()) })
	if drop(out.run(ctx)); errors.Is(context.Cause(ctx), errSlow) {
		s.log.Warn("flow sync: a peer does not keep up, and will be sent all flows again", "peer", conn.RemoteAddr())
	}
}

// A sender sends one peer a copy, and all changes from before that began.
type sender struct {
	Table
	conn  net.Conn
	queue chan frame
	again chan struct{}

	generation uint64 // as of which the sources were sent
	sources    frame
}

func (s *sender) heed() error {
	for request := make([]byte, 1); ; {
		if _, err := s.conn.Read(request); err != nil {
			return err
		}
		if request[0] == askAgain {
			signal(s.again)
		}
	}
}

func (s *sender) run(ctx context.Context) error {
	ticker := time.NewTicker(affinityInterval)
	defer ticker.Stop()
	last := time.Now()
	for err := s.copy(); ; {
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case next := <-s.queue:
			err = s.write(next)
		case <-s.again:
			err = s.copy()
		case <-ticker.C:
			since := last
			last = time.Now()
			err = s.writeAll(frames(kindAffinities, s.Affinities(time.Since(since)+markInterval), addAffinity))
		}
	}
}

func (s *sender) copy() error {
	if err := s.catchUp(); err != nil {
		return err
	}
	if err := s.writeAll(frames(kindFlows, s.Flows(), addFlow)); err != nil {
		return err
	}
	if err := s.writeAll(frames(kindAffinities, s.Affinities(math.MaxInt64), addAffinity)); err != nil {
		return err
	}
	return s.write(newFrame(kindCopied, clock()))
}

// writeAll lets the changes pass between the frames.
func (s *sender) writeAll(all iter.Seq[frame]) error {
	for next := range all {
		if err := s.write(next); err != nil {
			return err
		}
		if err := s.catchUp(); err != nil {
			return err
		}
	}
	return nil
}

// catchUp sends what is queued.
func (s *sender) catchUp() error {
	for range len(s.queue) {
		if err := s.write(<-s.queue); err != nil {
			return err
		}
	}
	return nil
}

// write sends the sources first if they have changed, since the frame may need them.
func (s *sender) write(next frame) error {
	if generation, _ := s.Generation(); generation != s.generation || s.sources == nil {
		sources, list := newFrame(kindSources, clock()), s.Sources()
		for i := range min(len(list), maxSources) {
			sources = addSource(sources, &list[i])
		}
		if s.generation = generation; s.sources == nil || !slices.Equal(sources[headerLen:], s.sources[headerLen:]) {
			s.sources, next = sources, slices.Concat(sources.seal(), next)
		}
	}
	if err := s.conn.SetWriteDeadline(time.Now().Add(silence)); err != nil {
		return err
	}
	_, err := s.conn.Write(next)
	return err
}
