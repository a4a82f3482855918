// Package names keeps the addresses of DNS names current. It knows nothing of what they are for.
package names

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
)

const (
	minTTL     = time.Second
	maxTTL     = time.Hour
	emptyTTL   = time.Minute // of a family in which a name has no address
	minRetry   = time.Second
	maxRetry   = 30 * time.Second
	timeout    = 2 * time.Second
	concurrent = 64

	maxAddrs  = 256 // in each family
	maxFormer = 1024
)

// An Answer is all that is known of a name. Its slices are never changed.
type Answer struct {
	Tried bool
	// Known4 and Known6 say that a server has told the name's addresses in that family, if only that there are none.
	Known4, Known6 bool

	Addrs []netip.Addr // in order; a failure leaves them as they were
	// Former lists those that it has had, the latest last.
	Former []netip.Addr
	Error  string // of the last attempt
}

// Known reports whether a server has answered for both families.
func (a Answer) Known() bool { return a.Known4 && a.Known6 }

func (a Answer) differsFrom(last Answer) bool {
	learned := a.Tried != last.Tried || a.Known4 != last.Known4 || a.Known6 != last.Known6
	return learned || a.Error != last.Error || !slices.Equal(a.Addrs, last.Addrs)
}

// A Result is an Answer that differs from the last.
type Result struct {
	Name string
	Answer
}

// A Resolver is for one goroutine, and never waits.
type Resolver struct {
	ctx     context.Context
	results chan Result
	turns   chan struct{}
	servers atomic.Pointer[[]netip.AddrPort]
	stops   map[string]context.CancelFunc
}

// NewResolver works until ctx ends.
func NewResolver(ctx context.Context) *Resolver {
	r := &Resolver{ctx: ctx, results: make(chan Result), turns: make(chan struct{}, concurrent), stops: make(map[string]context.CancelFunc)}
	r.SetServers(nil)
	return r
}

// Results may still deliver one for a name that has just been stopped.
func (r *Resolver) Results() <-chan Result { return r.results }

// SetServers takes none for those of /etc/resolv.conf.
func (r *Resolver) SetServers(servers []netip.AddrPort) { r.servers.Store(&servers) }

// Start looks a name up now, and again whenever its answer runs out.
func (r *Resolver) Start(name string) {
	ctx, stop := context.WithCancel(r.ctx)
	r.stops[name] = stop
	go r.follow(ctx, name)
}

// Stop undoes Start.
func (r *Resolver) Stop(name string) {
	r.stops[name]()
	delete(r.stops, name)
}

func (r *Resolver) follow(ctx context.Context, name string) {
	var last Answer
	for retry := minRetry; ctx.Err() == nil; {
		next, pause := r.refresh(ctx, name, last)
		switch {
		case next.Error == "":
			retry = minRetry
		case !next.Known(): // whoever waits for a first answer must not wait for a back-off too
			pause = minRetry
		default:
			pause, retry = min(pause, retry), min(2*retry, maxRetry)
		}
		if next.differsFrom(last) {
			select {
			case r.results <- Result{name, next}:
			case <-ctx.Done():
			}
		}
		select {
		case <-time.After(max(pause, minTTL)):
		case <-ctx.Done():
		}
		last = next
	}
}

// refresh returns how long its Answer holds.
func (r *Resolver) refresh(ctx context.Context, name string, last Answer) (Answer, time.Duration) {
	r.turns <- struct{}{}
	defer func() { <-r.turns }()
	var (
		replies [2]reply
		both    sync.WaitGroup
	)
	for i, kind := range []uint16{dns.TypeA, dns.TypeAAAA} {
		both.Go(func() { replies[i] = r.ask(ctx, name, kind) })
	}
	both.Wait()

	next, ttl := Answer{Tried: true}, maxTTL
	next.Known4 = last.Known4 || replies[0].answered()
	next.Known6 = last.Known6 || replies[1].answered()
	for i, one := range replies {
		if one.err != nil {
			next.Error = cmp.Or(next.Error, one.err.Error())
			one.addrs = slices.DeleteFunc(slices.Clone(last.Addrs), func(a netip.Addr) bool { return a.Is4() != (i == 0) })
		} else {
			ttl = min(ttl, one.ttl)
		}
		next.Addrs = append(next.Addrs, one.addrs...)
	}
	slices.SortFunc(next.Addrs, netip.Addr.Compare)
	if next.Addrs = slices.Compact(next.Addrs); len(next.Addrs) == 0 {
		next.Addrs, next.Error = last.Addrs, cmp.Or(next.Error, "it has no address")
	}
	next.Former = slices.DeleteFunc(slices.Concat(last.Former, last.Addrs), func(a netip.Addr) bool { return slices.Contains(next.Addrs, a) })
	next.Former = next.Former[max(len(next.Former)-maxFormer, 0):]
	return next, ttl
}

type reply struct {
	addrs []netip.Addr
	ttl   time.Duration
	err   error
}

var errNoSuchName = errors.New("there is no such name")

func (r reply) answered() bool { return r.err == nil || errors.Is(r.err, errNoSuchName) }

// isReferral reports that a server only names others to ask, which says nothing of the name's addresses.
func isReferral(answer *dns.Msg) bool {
	has := func(kind uint16) bool {
		return slices.ContainsFunc(answer.Ns, func(record dns.RR) bool { return record.Header().Rrtype == kind })
	}
	return len(answer.Answer) == 0 && has(dns.TypeNS) && !has(dns.TypeSOA)
}

// ask tries the servers in turn.
func (r *Resolver) ask(ctx context.Context, name string, kind uint16) reply {
	servers, err := r.list()
	for _, server := range servers {
		var answer *dns.Msg
		switch answer, err = exchange(ctx, new(dns.Msg).SetQuestion(dns.Fqdn(name), kind), server); {
		case err != nil:
			err = fmt.Errorf("%s does not answer", server) // the cause names a port that differs every time
		case answer.Rcode == dns.RcodeNameError:
			return reply{err: errNoSuchName}
		case answer.Rcode != dns.RcodeSuccess:
			err = fmt.Errorf("%s answers %s", server, dns.RcodeToString[answer.Rcode])
		case isReferral(answer):
			err = fmt.Errorf("%s does not resolve names for others", server)
		default:
			return read(answer, kind)
		}
	}
	return reply{err: err}
}

func (r *Resolver) list() (servers []string, err error) {
	for _, server := range *r.servers.Load() {
		servers = append(servers, server.String())
	}
	if len(servers) > 0 {
		return servers, nil
	}
	if config, err := dns.ClientConfigFromFile("/etc/resolv.conf"); err == nil {
		for _, server := range config.Servers {
			servers = append(servers, net.JoinHostPort(server, config.Port))
		}
	}
	if len(servers) == 0 {
		return nil, errors.New("/etc/resolv.conf names no server; add one there, or set dns.servers")
	}
	return servers, nil
}

func exchange(ctx context.Context, question *dns.Msg, server string) (*dns.Msg, error) {
	answer, _, err := (&dns.Client{Timeout: timeout}).ExchangeContext(ctx, question, server)
	if answer != nil && answer.Truncated {
		answer, _, err = (&dns.Client{Net: "tcp", Timeout: timeout}).ExchangeContext(ctx, question, server)
	}
	return answer, err
}

// read leaves it to the server to follow aliases. The answer lasts as long as the shortest of those.
func read(answer *dns.Msg, kind uint16) reply {
	r := reply{ttl: maxTTL}
	for _, record := range answer.Answer {
		r.ttl = min(r.ttl, time.Duration(record.Header().Ttl)*time.Second)
		if record.Header().Rrtype != kind || len(r.addrs) == maxAddrs {
			continue
		}
		if addr, err := netip.ParseAddr(dns.Field(record, 1)); err == nil && !addr.Is4In6() {
			r.addrs = append(r.addrs, addr)
		}
	}
	if len(r.addrs) == 0 {
		r.ttl = min(r.ttl, emptyTTL)
	}
	return r
}
