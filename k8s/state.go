package k8s

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/policy"
	"github.com/weir-lb/weir/k8s/internal/pool"
	"github.com/weir-lb/weir/k8s/internal/translate"
)

// A service is the translation of one, of an ElasticIP or of a Gateway. It never changes.
type service struct {
	name    string // with its namespace
	created time.Time
	translate.Result
}

// state turns news into changes of the model, with work in proportion to the news.
type state struct {
	cluster  translate.Cluster
	settings Settings
	peering  peering
	log      *slog.Logger

	services    map[string]*service
	claims      map[model.Key][]*service // the oldest is served; the controller sees to it that two are a passing matter
	troubled    set                      // the services that have problems
	unoffered   set                      // those of them that have an address outside the pools, and new to this appliance
	readdressed bool                     // some service's addresses have changed, in the change in hand
	judged      map[string]set           // by Service, the versions of its policies that have been logged
	routes      []model.Route
	tainted     map[string]time.Time // since when, of the taints that do not say
	review      time.Time            // when a toleration runs out, if any does
	live        bool                 // it has been brought up to date with the cluster
	unsaved     bool

	prober  *prober
	probing map[string][]netip.Addr // by service, those that the controller wants probed
	reprobe bool                    // the prober is to be told of a change

	before map[model.Key]*model.VIP // what was served of the keys that the change in hand has touched
}

func newState(settings Settings, log *slog.Logger) state {
	s := state{
		log: log, services: make(map[string]*service), claims: make(map[model.Key][]*service),
		troubled: make(set), unoffered: make(set), judged: make(map[string]set), before: make(map[model.Key]*model.VIP),
	}
	s.cluster.Nodes = make(map[string]translate.Node)
	s.cluster.Firewalls = make(map[string]*translate.Firewall)
	s.prober, s.probing = &prober{wake: make(chan struct{}, 1)}, make(map[string][]netip.Addr)
	s.configure(settings)
	return s
}

func (s *state) configure(to Settings) {
	c := &s.cluster
	c.Class, c.BackendCIDRs, c.Probes, c.Timing, s.settings = to.Class, to.BackendCIDRs, to.Probes, to.Timing, to
}

// update reads what b names from the watches.
func (s *state) update(b batch, w *watches) model.Change {
	everything, lacked := !s.live || b.settings != nil, len(s.unoffered) > 0
	if b.settings != nil {
		s.configure(*b.settings)
	}
	moved, relabelled := s.readNodes(b.nodes, w)
	rerouted := false
	if b.pools {
		pools := pool.ParseAll(w.pools.all())
		s.cluster.Pools, rerouted = pools, !pool.SameRoutes(s.cluster.Pools, pools)
		b.services.add(s.troubled) // the others keep their addresses anyway
	}
	if everything || moved || rerouted {
		for name, old := range s.services {
			if everything || rerouted || relabelled || old.UsesNodes {
				b.service(name)
			}
		}
	}
	s.readFirewalls(&b, w)
	s.addGateways(&b, w)
	if b.probes {
		s.addProbed(&b)
	}
	for name := range b.services {
		s.set(name, s.withoutUnprobed(name, s.translate(name, w), w))
	}
	s.reprobe = s.reprobe || s.readdressed || b.pools

	change := s.change()
	if everything || moved {
		var routes []model.Route
		if s.settings.PodRoutes {
			routes = s.cluster.Routes()
		}
		if !s.live || !slices.Equal(routes, s.routes) {
			s.routes, change.Routes, s.unsaved = routes, &routes, true
		}
	}
	pools := everything || b.pools || s.readdressed && s.peering.failover.pools.HasOrphans
	if s.readdressed = false; pools || lacked != (len(s.unoffered) > 0) || b.peering || b.readings != nil || len(b.nodes) > 0 {
		s.setPeering(s.peering.next(w, s.settings, s.nextFailover(w, pools), b.readings), &change)
	}
	if !s.live {
		s.live, change.Stage = true, new(model.Complete)
	}
	return change
}

// readNodes reports whether any has changed, and whether in what also matters to the pods on it.
func (s *state) readNodes(names set, w *watches) (moved, relabelled bool) {
	for name := range names {
		old := s.cluster.Nodes[name]
		delete(s.cluster.Nodes, name)
		for _, node := range w.nodes.find(name) {
			s.cluster.Nodes[name] = translate.ReadNode(node)
		}
		moved, relabelled = moved || old != s.cluster.Nodes[name], relabelled || old.Excluded != s.cluster.Nodes[name].Excluded
	}
	return moved, relabelled
}

// translate returns nil for a Service of which there is nothing to serve or to say.
func (s *state) translate(name string, w *watches) *service {
	for _, e := range w.elastics.find(name) {
		return s.newService(name, e, s.cluster.ElasticIP(e, s.last(name, e).Addrs))
	}
	for _, g := range w.gateways.find(name) {
		in, last := w.gateway(g), s.last(name, g)
		in.Served, in.Policy = last.Addrs, func(service types.NamespacedName, listener model.Key) policy.Settings {
			served := slices.DeleteFunc(slices.Clone(last.VIPs), func(v model.VIP) bool {
				if v.FlowPolicy != nil {
					return v.FlowPolicy.Name != service.String()
				}
				return v.Key != listener || !slices.Contains(last.Uses, service.String())
			})
			settings, _ := s.policy(service.String(), w, served) // the controller tells the tenant
			return settings
		}
		return s.newService(name, g, s.cluster.Gateway(in))
	}
	found := w.services.find(name)
	if len(found) == 0 {
		delete(s.judged, name)
		return nil
	}
	last := s.last(name, found[0])
	settings, invalid := s.policy(name, w, last.VIPs)
	in := translate.Service{Service: found[0], Slices: w.slices.find(name), Policy: settings, Served: last.Addrs}
	next := s.newService(name, in, s.cluster.Translate(in))
	if next != nil {
		s.logPolicies(name, w.policies.find(name), invalid)
	}
	return next
}

// policy reads that of a Service. If its firewall cannot be read, the one that was served stays, or else nobody is let in.
func (s *state) policy(service string, w *watches, served []model.VIP) (policy.Settings, error) {
	settings, invalid := policy.Read(policy.Winner(w.policies.find(service)), s.cluster.Timing, s.settings.AllowedCommunities)
	if settings.FirewallInvalid && len(served) > 0 {
		settings.Guard = served[0].FlowPolicy
	} else if settings.FirewallInvalid {
		settings.Guard = &model.FlowPolicy{Name: service, Firewall: policy.Closed()}
	}
	return settings, invalid
}

func (s *state) newService(name string, object metav1.Object, result translate.Result) *service {
	if len(result.Addrs) == 0 && len(result.Problems) == 0 {
		return nil
	}
	return &service{name, object.GetCreationTimestamp().Time, s.cluster.Route(result, s.last(name, object))}
}

// last returns what was served of an object, and not of an earlier one with its name.
func (s *state) last(name string, object metav1.Object) translate.Result {
	if old := s.services[name]; old != nil && old.created.Equal(object.GetCreationTimestamp().Time) {
		return old.Result
	}
	return translate.Result{}
}

// logPolicies speaks of each policy that is not applied, once for each edit.
func (s *state) logPolicies(name string, policies []*v1alpha1.ServicePolicy, invalid error) {
	winner, logged := policy.Winner(policies), s.judged[name]
	var now set
	for _, p := range policies {
		if p == winner && invalid == nil {
			continue
		}
		version := fmt.Sprint(p.UID, p.Generation, p == winner)
		switch now.add(set{version: true}); {
		case logged[version]:
		case p == winner:
			s.log.Warn("ServicePolicy is invalid, and only its firewall and bgp.peers hold", "service", name, "policy", p.Name, "error", invalid)
		default:
			s.log.Warn("ServicePolicy is ignored, since another comes first", "service", name, "policy", p.Name, "first", winner.Name)
		}
	}
	if s.judged[name] = now; now == nil {
		delete(s.judged, name)
	}
}

// set replaces a service or, given nil, removes it.
func (s *state) set(name string, next *service) {
	old := s.services[name]
	if reflect.DeepEqual(old, next) {
		return
	}
	s.unsaved = true
	delete(s.services, name)
	delete(s.troubled, name)
	delete(s.unoffered, name)
	s.readdressed = s.readdressed || old == nil || next == nil || !slices.Equal(old.Addrs, next.Addrs)
	var known []string
	if old != nil {
		known = old.Problems
		for _, v := range old.VIPs {
			s.touch(v.Key)
			s.claims[v.Key] = slices.DeleteFunc(s.claims[v.Key], func(other *service) bool { return other == old })
		}
	}
	if next == nil {
		return
	}
	if s.services[name] = next; next.OutsidePools {
		s.unoffered[name] = true
	}
	for _, v := range next.VIPs {
		s.touch(v.Key)
		s.claims[v.Key] = append(s.claims[v.Key], next)
	}
	for _, problem := range next.Problems {
		if s.troubled[name] = true; !slices.Contains(known, problem) {
			s.log.Warn("part of a Service is not served", "service", name, "reason", problem)
		}
	}
}

func (s *state) touch(key model.Key) {
	if _, touched := s.before[key]; !touched {
		s.before[key] = s.served(key)
	}
}

func (s *state) served(key model.Key) *model.VIP {
	if len(s.claims[key]) == 0 {
		return nil
	}
	owner := slices.MinFunc(s.claims[key], func(a, b *service) int { return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.name, b.name)) })
	return &owner.VIPs[slices.IndexFunc(owner.VIPs, func(v model.VIP) bool { return v.Key == key })]
}

// change returns what set has done since the last one.
func (s *state) change() (c model.Change) {
	for key, old := range s.before {
		switch next := s.served(key); {
		case next == nil:
			delete(s.claims, key)
			c.Removed = append(c.Removed, key)
		case !reflect.DeepEqual(old, next):
			c.VIPs = append(c.VIPs, *next)
		}
	}
	s.before = make(map[model.Key]*model.VIP)
	return c
}

// restore starts from a saved model.
func (s *state) restore(saved *snapshot) model.Change {
	s.routes = saved.routes
	change := s.narrow(saved.services)
	saved.peering.failover.needsKey = s.settings.SyncKey
	s.setPeering(saved.peering, &change)
	return change
}

// restrict applies as much of new settings as needs no cluster.
func (s *state) restrict(to Settings) model.Change {
	s.configure(to)
	s.live = false // so that all is translated again, once it can be
	return s.narrow(slices.Collect(maps.Values(s.services)))
}

// narrow serves what the settings allow of translations that were made under others.
func (s *state) narrow(services []*service) model.Change {
	for _, old := range services {
		next := *old
		next.VIPs = slices.Clone(old.VIPs)
		for i, v := range next.VIPs {
			next.VIPs[i].Backends = slices.DeleteFunc(slices.Clone(v.Backends), func(b model.Backend) bool { return !s.cluster.Allows(b.Addr.Addr()) })
			next.VIPs[i].Route.Communities = slices.DeleteFunc(slices.Clone(v.Route.Communities), func(c model.Community) bool {
				return !policy.Allowed(s.settings.AllowedCommunities).Permits(c) && !slices.Contains(old.OperatorCommunities, c)
			})
		}
		s.set(next.name, &next)
	}
	if !s.settings.PodRoutes {
		s.routes = nil
	}
	change := s.change()
	change.Routes = new(s.routes)
	return change
}

func (s *state) snapshot(now time.Time) *snapshot {
	return &snapshot{now, slices.Collect(maps.Values(s.services)), s.routes, s.peering}
}

// MaxProblems is the most that a Status lists.
const MaxProblems = 100

func (s *state) summary() (services int, problems []v1alpha1.Problem) {
	for _, name := range slices.Sorted(maps.Keys(s.troubled)) {
		for _, message := range s.services[name].Problems {
			problems = append(problems, v1alpha1.Problem{Service: name, Message: message})
		}
		if len(problems) >= MaxProblems {
			return len(s.services), problems[:MaxProblems]
		}
	}
	return len(s.services), problems
}
