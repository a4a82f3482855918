package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/groups"
	"github.com/weir-lb/weir/k8s/internal/ipam"
)

// instances keeps the KeepalivedInstances' addresses from being given out, and writes their status.
type instances struct {
	api
	builtInID int
	ledger    *ipam.Ledger
	fleet     *fleet

	mu      sync.Mutex
	objects map[string]*v1alpha1.KeepalivedInstance
	read    []groups.Instance
}

func (k *instances) update(old, next *v1alpha1.KeepalivedInstance, _ queue) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if next == nil {
		delete(k.objects, old.Name)
	} else {
		k.objects[next.Name] = next
	}
	k.read = groups.Read(slices.Collect(maps.Values(k.objects)), k.builtInID)
	named := make(map[netip.Addr]bool)
	for _, instance := range k.read {
		for _, g := range instance.Groups {
			for i, addr := range g.AllAddrs() {
				named[addr] = i >= len(g.Addrs)
			}
		}
	}
	k.ledger.SetInstanceAddrs(named)
}

func (k *instances) all() []groups.Instance {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.read
}

// first reports whether the named instance has a group to run, and whether some appliance could be its master.
func (k *instances) first(name string) (runs, manned bool) {
	for _, i := range k.all() {
		if i.Name == name && len(i.Groups) > 0 {
			return true, slices.ContainsFunc(k.fleet.roles(groups.Origin(name), int32(i.Groups[0].ID)), func(r role) bool { return r.Role != "idle" })
		}
	}
	return false, false
}

func (k *instances) report(ctx context.Context) (err error) {
	for _, instance := range k.all() {
		if failure := k.write(ctx, instance); !harmless(failure) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (k *instances) write(ctx context.Context, instance groups.Instance) error {
	next := instance.DeepCopy()
	accepted := condition(next, v1alpha1.ConditionAccepted, true, "Accepted", "All its groups are valid.")
	var refusals, masters, troubles []string
	for _, r := range instance.Refused {
		refusals = append(refusals, fmt.Sprintf("Group %d is not applied: %s.", r.ID, r.Message))
	}
	if len(refusals) > 0 {
		accepted = condition(next, v1alpha1.ConditionAccepted, false, instance.Refused[0].Reason, fmt.Sprintf("%.2000s", strings.Join(refusals, " ")))
	}

	next.Status.VRRPInstances, next.Status.Applied = nil, instance.Applied
	reason := ""
	for _, spec := range instance.Applied {
		status, why, trouble := sumUp(spec.ID, k.fleet.roles(groups.Origin(instance.Name), spec.ID))
		next.Status.VRRPInstances, masters = append(next.Status.VRRPInstances, status), append(masters, fmt.Sprintf("%d=%s", spec.ID, cmp.Or(status.Master, "none")))
		if reason = cmp.Or(reason, why); why != "" {
			troubles = append(troubles, trouble)
		}
	}
	ready := condition(next, v1alpha1.ConditionReady, true, "Elected", "Each group that runs has one master.")
	if len(masters) == 0 {
		ready = condition(next, v1alpha1.ConditionReady, false, "NoGroup", "None of its groups runs; see the condition Accepted.")
	} else if reason != "" {
		ready = condition(next, v1alpha1.ConditionReady, false, reason, fmt.Sprintf("%.2000s", strings.Join(troubles, " ")))
	}
	next.Status.Masters = strings.Join(masters, ",")
	meta.SetStatusCondition(&next.Status.Conditions, accepted)
	if meta.SetStatusCondition(&next.Status.Conditions, ready); equality.Semantic.DeepEqual(instance.Status, next.Status) {
		return nil
	}
	next = next.DeepCopy() // the answer is decoded into it
	if err := k.Status().Update(ctx, next); err != nil {
		return err
	}
	k.announce(next, instance.Status.Conditions, accepted, len(refusals) == 0)
	if instance.Status.Masters != next.Status.Masters && len(masters) > 0 {
		k.event(next, true, "Masters", "The masters are now "+next.Status.Masters+".")
	}
	return nil
}

// A role is one that an appliance reports.
type role struct {
	appliance string
	heartbeat time.Time
	v1alpha1.VRRPRole
}

// roles returns those of the running appliances in one group. The highest priority comes first.
func (f *fleet) roles(origin string, id int32) (roles []role) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, a := range f.appliances {
		for _, r := range a.Status.VRRP {
			if a.Running() && r.Origin == origin && r.ID == id {
				roles = append(roles, role{name, a.Status.Heartbeat.Time, r})
			}
		}
	}
	slices.SortFunc(roles, func(a, b role) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.appliance, b.appliance))
	})
	return roles
}

// sumUp also returns a reason and a sentence, unless the group has just one master.
func sumUp(id int32, roles []role) (status v1alpha1.VRRPInstanceStatus, reason, trouble string) {
	var masters []role
	for _, r := range roles {
		switch r.Role {
		case "master":
			masters = append(masters, r)
		case "backup":
			status.Backups = append(status.Backups, r.appliance)
		default:
			trouble += fmt.Sprintf(" Appliance %s: %s.", r.appliance, r.Reason)
		}
	}
	// One that has died goes on saying that it is master, until it is found silent. So the word of a later master counts for more.
	var names []string
	for _, m := range masters {
		if !slices.ContainsFunc(masters, func(other role) bool { return other.Since.After(m.Since.Time) && !m.heartbeat.After(other.Since.Time) }) {
			names = append(names, m.appliance)
		}
	}
	switch status.ID, status.Master = id, strings.Join(names, ","); {
	case len(roles) == 0:
		return status, "NoAppliance", fmt.Sprintf("No running appliance takes part in group %d; see nodeSelector and tolerations.", id)
	case len(names) == 0:
		return status, "NoMaster", fmt.Sprintf("No appliance is master of group %d.%s", id, trouble)
	case len(names) > 1:
		return status, "SeveralMasters", fmt.Sprintf("The masters of group %d do not hear each other; let IP protocol 112 pass between them, or set unicastPeers.", id)
	}
	return status, "", ""
}
