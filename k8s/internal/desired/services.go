package desired

import (
	"cmp"
	"net/netip"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/internal/store"
	"github.com/weir-lb/weir/k8s/internal/translate"
	"github.com/weir-lb/weir/k8s/internal/watch"
)

// services holds the translation of every Service, ElasticIP and Gateway, and works out which VIPs change with them.
type services struct {
	byOrigin     map[string]*store.Service
	withProblems watch.Set
	outsidePools watch.Set // those with an address that no pool has, and that this appliance has never served
	// claims lists who has each VIP. An address that moves is on two services for a moment, and the older is served.
	claims map[model.Key][]*store.Service

	// These describe what has happened since takeChange.
	before      map[model.Key]*model.VIP // what was served of the keys that have been touched
	readdressed bool
}

func newServices() services {
	return services{
		byOrigin:     make(map[string]*store.Service),
		withProblems: make(watch.Set),
		outsidePools: make(watch.Set),
		claims:       make(map[model.Key][]*store.Service),
		before:       make(map[model.Key]*model.VIP),
	}
}

// replace takes nil to remove a service.
func (s *services) replace(origin string, next *store.Service) {
	old := s.byOrigin[origin]
	if old == nil || next == nil || !slices.Equal(old.Addrs, next.Addrs) {
		s.readdressed = true
	}
	if old != nil {
		s.remove(old)
	}
	if next != nil {
		s.add(next)
	}
}

func (s *services) remove(old *store.Service) {
	delete(s.byOrigin, old.Origin)
	delete(s.withProblems, old.Origin)
	delete(s.outsidePools, old.Origin)
	for _, v := range old.VIPs {
		s.touch(v.Key)
		s.claims[v.Key] = slices.DeleteFunc(s.claims[v.Key], func(other *store.Service) bool { return other == old })
	}
}

func (s *services) add(next *store.Service) {
	s.byOrigin[next.Origin] = next
	if len(next.Problems) > 0 {
		s.withProblems.Add(next.Origin)
	}
	if next.OutsidePools {
		s.outsidePools.Add(next.Origin)
	}
	for _, v := range next.VIPs {
		s.touch(v.Key)
		s.claims[v.Key] = append(s.claims[v.Key], next)
	}
}

func (s *services) touch(key model.Key) {
	if _, touched := s.before[key]; !touched {
		s.before[key] = s.vip(key)
	}
}

// vip returns what is served at a key, or nil.
func (s *services) vip(key model.Key) *model.VIP {
	if len(s.claims[key]) == 0 {
		return nil
	}
	oldest := slices.MinFunc(s.claims[key], func(a, b *store.Service) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Origin, b.Origin))
	})
	i := slices.IndexFunc(oldest.VIPs, func(v model.VIP) bool { return v.Key == key })
	return &oldest.VIPs[i]
}

// takeChange returns the VIPs that differ since the last call, and whether any service's addresses do.
func (s *services) takeChange() (change model.Change, readdressed bool) {
	for key, old := range s.before {
		next := s.vip(key)
		switch {
		case next == nil:
			delete(s.claims, key)
			change.Removed = append(change.Removed, key)
		case !reflect.DeepEqual(old, next):
			change.VIPs = append(change.VIPs, *next)
		}
	}
	readdressed = s.readdressed
	s.readdressed = false
	s.before = make(map[model.Key]*model.VIP)
	return change, readdressed
}

func (s *services) anyOutsidePools() bool { return len(s.outsidePools) > 0 }

func (s *services) serves(origin string, addr netip.Addr) bool {
	service := s.byOrigin[origin]
	return service != nil && slices.Contains(service.Addrs, addr)
}

// addrs yields the addresses of all services. A shared one comes more than once.
func (s *services) addrs(yield func(netip.Addr) bool) {
	for _, service := range s.byOrigin {
		for _, addr := range service.Addrs {
			if !yield(addr) {
				return
			}
		}
	}
}

// last returns what was served of an object, and not of an earlier object with its name.
func (s *services) last(origin string, object metav1.Object) translate.Result {
	if old := s.byOrigin[origin]; old != nil && old.Created.Equal(object.GetCreationTimestamp().Time) {
		return old.Result
	}
	return translate.Result{}
}
