package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/ipam"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

// pools feeds the AddressPools to the ledger, and writes their status.
type pools struct {
	api
	ledger    *ipam.Ledger
	builtIn   v1alpha1.PoolVRRP
	fleet     *fleet
	instances *instances

	reporting sync.Mutex // held by report

	mu       sync.Mutex
	objects  map[string]*v1alpha1.AddressPool
	parsed   []*pool.Pool
	reported int    // the ledger's version when all were last written
	around   string // what else their status followed from then
}

func (p *pools) update(old, next *v1alpha1.AddressPool, _ queue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.objects == nil {
		p.objects = make(map[string]*v1alpha1.AddressPool)
	}
	if p.reported = 0; next == nil {
		delete(p.objects, old.Name)
		p.ledger.SetSNAT(old.Name, nil)
	} else if p.objects[next.Name] = next; old == nil && next.Status.VRRP != nil {
		p.ledger.SetSNAT(next.Name, v1alpha1.Addrs(next.Status.VRRP.SNATAddresses))
	}
	if old == nil || next == nil || old.UID != next.UID || old.Generation != next.Generation {
		p.parsed = pool.ParseAll(slices.Collect(maps.Values(p.objects)))
		p.ledger.SetPools(p.parsed)
	}
}

func (p *pools) report(ctx context.Context) error {
	p.reporting.Lock()
	defer p.reporting.Unlock()
	links := p.fleet.links()
	p.mu.Lock()
	objects, parsed, reported, around := maps.Clone(p.objects), p.parsed, p.reported, fmt.Sprint(links)
	for _, one := range parsed {
		around += fmt.Sprint(p.instances.first(one.Instance))
	}
	p.reported = p.ledger.Version()
	current := p.reported == reported && p.around == around || p.reported == 0
	p.around = around
	p.mu.Unlock()
	if current {
		return nil
	}

	var errs []error
	for _, one := range parsed {
		if err := p.write(ctx, objects[one.Name], one, parsed, links); !harmless(err) {
			errs = append(errs, err)
			p.mu.Lock()
			p.reported = 0
			p.mu.Unlock()
		}
	}
	return errors.Join(errs...)
}

func (p *pools) write(ctx context.Context, object *v1alpha1.AddressPool, one *pool.Pool, all []*pool.Pool, links []netip.Prefix) error {
	ready := condition(object, v1alpha1.ConditionReady, true, "Valid", "The pool is valid.")
	if one.Err != nil {
		ready = condition(object, v1alpha1.ConditionReady, false, "Invalid", fmt.Sprintf("The pool gives no address until this is mended: %v", one.Err))
	}
	var others []string
	for _, other := range all {
		if other != one && other.Overlaps(one) {
			others = append(others, other.Name)
		}
	}
	overlap := condition(object, v1alpha1.ConditionOverlapping, false, "Distinct", "No other pool has its addresses.")
	if len(others) > 0 {
		overlap = condition(object, v1alpha1.ConditionOverlapping, true, "Overlapping", fmt.Sprintf(
			"It has addresses in common with %.500s. None is given twice, but either pool's rules can let one go. Remove or exclude them in one pool.", strings.Join(others, ", ")))
	}

	next := object.DeepCopy()
	failover := p.placeInGroup(next, one, links)
	meta.SetStatusCondition(&next.Status.Conditions, failover)
	conflicts := p.conflicts(object, one)
	meta.SetStatusCondition(&next.Status.Conditions, conflicts)
	assigned, reserved := p.ledger.Count(one)
	next.Status.AssignedIPs, next.Status.AvailableIPs = assigned, one.Available(assigned+reserved)
	meta.SetStatusCondition(&next.Status.Conditions, ready)
	meta.SetStatusCondition(&next.Status.Conditions, overlap)
	if equality.Semantic.DeepEqual(object.Status, next.Status) {
		return nil
	}
	if err := p.Status().Update(ctx, next); err != nil {
		return err
	}
	p.announce(next, object.Status.Conditions, ready, one.Err == nil)
	if failover.Reason == reasonNoInstance {
		p.announce(next, object.Status.Conditions, failover, false)
	}
	if conflicts.Status == metav1.ConditionTrue {
		p.announce(next, object.Status.Conditions, conflicts, false)
	}
	if len(others) > 0 {
		p.announce(next, object.Status.Conditions, overlap, false)
	}
	return nil
}

// conflicts lists the first of a pool's addresses that are somebody else's.
func (p *pools) conflicts(object *v1alpha1.AddressPool, one *pool.Pool) metav1.Condition {
	taken := p.ledger.Taken(one)
	if len(taken) == 0 {
		return condition(object, v1alpha1.ConditionConflicts, false, "NoneKnown", "None of its addresses is known to be somebody else's.")
	}
	var sentences []string
	for _, addr := range slices.SortedFunc(maps.Keys(taken), netip.Addr.Compare) {
		sentences = append(sentences, fmt.Sprintf("%s is %s.", addr, taken[addr]))
	}
	message := fmt.Sprintf("These addresses are not given out: %.2000s", strings.Join(sentences, " "))
	return condition(object, v1alpha1.ConditionConflicts, true, ipam.ReasonAddressInUse, message)
}

const reasonNoInstance = "InstanceNotFound"

// placeInGroup reserves the pool's addresses for source NAT unless it needs none, and says who answers for the rest.
func (p *pools) placeInGroup(object *v1alpha1.AddressPool, one *pool.Pool, links []netip.Prefix) metav1.Condition {
	say := func(holds bool, reason, message string) metav1.Condition {
		return condition(object, v1alpha1.ConditionFailover, holds, reason, message)
	}
	named, manned := p.instances.first(one.Instance)
	object.Status.VRRP = new(p.builtIn)
	var sources, candidates []netip.Addr
	if named || p.builtIn.ID == 0 {
		p.ledger.SetSNAT(one.Name, nil)
	} else {
		sources, candidates = p.ledger.ReserveSNAT(one, links)
	}
	for _, addr := range sources {
		object.Status.VRRP.SNATAddresses = append(object.Status.VRRP.SNATAddresses, v1alpha1.Address(addr.String()))
	}
	v1alpha1.SetProbing(&object.Status.Conditions, candidates, object.Generation)
	switch {
	case named && !manned:
		return say(false, "NoAppliance", fmt.Sprintf("No appliance can be master of the first group of KeepalivedInstance %s, so none answers for its addresses. See that object's status.", one.Instance))
	case named:
		return say(true, "KeepalivedInstance", fmt.Sprintf("Its addresses follow the first group of KeepalivedInstance %s.", one.Instance))
	case one.Instance != "":
		return say(false, reasonNoInstance, fmt.Sprintf("No KeepalivedInstance %q has a group that runs, so the pool is treated as one that names none. Create or mend that.", one.Instance))
	case p.builtIn.ID == 0:
		return say(false, "Disabled", "The built-in VRRP group is turned off, so every appliance answers for the addresses on its links.")
	case !one.Touches(links) && (one.Layer2 || p.fleet.probes().Unrouted):
		return say(true, "SecondSubnet", fmt.Sprintf("No appliance has an address in its subnet. The master of VRRP group %d "+
			"answers for its addresses on all its links, so a router may have that subnet there, or a route to it.", p.builtIn.ID))
	case len(candidates) > 0:
		return say(false, ipam.ReasonProbing, "Its addresses for source NAT wait until an appliance has made sure that no machine has them.")
	case !one.Touches(links):
		return say(true, "Routed", "No appliance reports a link that has its addresses, so they need routes, as by BGP.")
	case len(object.Status.VRRP.SNATAddresses) == 0:
		return say(false, "NoSNATAddress", fmt.Sprintf("The master of VRRP group %d answers for its addresses, but it has none to spare for source NAT, so fullnat connections may end with their appliance. Add one.", p.builtIn.ID))
	}
	return say(true, "BuiltIn", fmt.Sprintf("The master of VRRP group %d answers for its addresses.", p.builtIn.ID))
}
