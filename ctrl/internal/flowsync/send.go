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
	// Addresses that are not listed as peers may have only so many handshakes under way, so they cannot
	// keep a peer out.
	maxUnlisted = 8
)

// listen serves all who have the key, until ctx ends.
func (s *Syncer) listen(ctx context.Context, port uint16, config *tls.Config) {
	unlisted := make(chan struct{}, maxUnlisted)
	for ctx.Err() == nil {
		listener, err := net.Listen("tcp", fmt.Sprint(":", port))
		s.setListening(ctx, err)
		if err == nil {
			s.accept(ctx, listener, config, unlisted)
		}
		sleep(ctx, redialInterval, nil)
	}
}

// accept serves connections until the listener fails or ctx ends. Unlisted counts the handshakes of unlisted addresses.
func (s *Syncer) accept(ctx context.Context, listener net.Listener, config *tls.Config, unlisted chan struct{}) {
	defer listener.Close()
	stop := context.AfterFunc(ctx, func() { _ = listener.Close() })
	defer stop()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		handshakeDone := func() {}
		from := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
		if !s.isListed(from) {
			select {
			case unlisted <- struct{}{}:
				handshakeDone = func() { <-unlisted }
			default:
				_ = conn.Close()
				continue
			}
		}
		s.running.Go(func() { s.serve(ctx, tls.Server(conn, config), handshakeDone) })
	}
}

func (s *Syncer) serve(ctx context.Context, conn *tls.Conn, handshakeDone func()) {
	defer conn.NetConn().Close()
	limited, cancel := context.WithTimeout(ctx, idleTimeout)
	err := conn.HandshakeContext(limited)
	cancel()
	handshakeDone()
	if err != nil {
		s.rejected.Add(1)
		return
	}

	ctx, drop := context.WithCancelCause(ctx)
	defer drop(nil)
	context.AfterFunc(ctx, func() { _ = conn.NetConn().Close() })
	out := &sender{Table: s.table, conn: conn, queue: s.feed.subscribe(drop), again: make(chan struct{}, 1)}
	defer s.feed.unsubscribe(out.queue)
	s.running.Go(func() { drop(out.readRequests()) })
	drop(out.run(ctx))
	if errors.Is(context.Cause(ctx), errSlow) {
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

func (s *sender) readRequests() error {
	request := make([]byte, 1)
	for {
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
	err := s.copy()
	for err == nil {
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
	return err
}

func (s *sender) copy() error {
	if err := s.catchUp(); err != nil {
		return err
	}
	if err := s.writeAll(flowFrames(s.Flows())); err != nil {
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
	sources := s.changedSources()
	if sources != nil {
		next = slices.Concat(sources, next)
	}
	if err := s.conn.SetWriteDeadline(time.Now().Add(idleTimeout)); err != nil {
		return err
	}
	_, err := s.conn.Write(next)
	return err
}

// changedSources returns a frame of the table's sources, or nil if they are the same as at the last call.
func (s *sender) changedSources() frame {
	generation, _ := s.Generation()
	if generation == s.generation && s.sources != nil {
		return nil
	}
	s.generation = generation
	f := newFrame(kindSources, clock())
	list := s.Sources()
	for i := range min(len(list), maxSources) {
		f = addSource(f, &list[i])
	}
	if s.sources != nil && slices.Equal(f[headerLen:], s.sources[headerLen:]) {
		return nil
	}
	s.sources = f.seal()
	return s.sources
}
