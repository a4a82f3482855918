// Package instances reconciles KeepalivedInstances: it keeps their addresses from being given out, and writes who is
// master in their status. It takes no part in any election.
package instances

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

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/fleet"
	"github.com/weir-lb/weir/k8s/internal/controller/queue"
	"github.com/weir-lb/weir/k8s/internal/controller/status"
	"github.com/weir-lb/weir/k8s/internal/groups"
	"github.com/weir-lb/weir/k8s/internal/ipam"
)

// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=keepalivedinstances,verbs=list;watch
// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=keepalivedinstances/status,verbs=update

// A Reconciler holds all KeepalivedInstances. Its methods may be called from any goroutine.
type Reconciler struct {
	api       status.Client
	ledger    *ipam.Ledger
	fleet     *fleet.Fleet
	builtInID int

	mu      sync.Mutex
	objects map[string]*v1alpha1.KeepalivedInstance
	parsed  []groups.Instance
}

// New returns a Reconciler that lets no instance use builtInID, which is the id of the pools' group.
func New(api status.Client, ledger *ipam.Ledger, fleet *fleet.Fleet, builtInID int) *Reconciler {
	return &Reconciler{
		api:       api,
		ledger:    ledger,
		fleet:     fleet,
		builtInID: builtInID,
		objects:   make(map[string]*v1alpha1.KeepalivedInstance),
	}
}

// Update takes a nil old for a creation, and a nil next for a deletion.
func (r *Reconciler) Update(old, next *v1alpha1.KeepalivedInstance, _ queue.Queue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if next == nil {
		delete(r.objects, old.Name)
	} else {
		r.objects[next.Name] = next
	}
	r.parsed = groups.Read(slices.Collect(maps.Values(r.objects)), r.builtInID)

	isSNAT := make(map[netip.Addr]bool)
	for _, instance := range r.parsed {
		for _, g := range instance.Groups {
			for _, addr := range g.AllAddrs() {
				isSNAT[addr] = slices.Contains(g.SNAT, addr)
			}
		}
	}
	r.ledger.SetInstanceAddrs(isSNAT)
}

func (r *Reconciler) all() []groups.Instance {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.parsed
}

// A FirstGroup is the state of the group that a pool's addresses follow if the pool names its instance.
type FirstGroup struct {
	Exists    bool
	Electable bool // some appliance can be its master
}

// FirstGroup describes the first valid group of the named instance.
func (r *Reconciler) FirstGroup(name string) FirstGroup {
	for _, i := range r.all() {
		if i.Name == name && len(i.Groups) > 0 {
			roles := r.fleet.Roles(groups.Origin(name), int32(i.Groups[0].ID))
			electable := slices.ContainsFunc(roles, func(role fleet.Role) bool { return role.Role != "idle" })
			return FirstGroup{Exists: true, Electable: electable}
		}
	}
	return FirstGroup{}
}

// Reconcile writes the status of every instance.
func (r *Reconciler) Reconcile(ctx context.Context) error {
	var errs []error
	for _, instance := range r.all() {
		errs = append(errs, status.IgnoreStale(r.write(ctx, instance)))
	}
	return errors.Join(errs...)
}

func (r *Reconciler) write(ctx context.Context, instance groups.Instance) error {
	next := instance.DeepCopy()
	next.Status.Applied = instance.Applied
	next.Status.VRRPInstances = nil
	var (
		elections []election
		masters   []string
	)
	for _, group := range instance.Applied {
		e := summarize(group.ID, r.fleet.Roles(groups.Origin(instance.Name), group.ID))
		elections = append(elections, e)
		masters = append(masters, fmt.Sprintf("%d=%s", e.ID, cmp.Or(e.Master, "none")))
		next.Status.VRRPInstances = append(next.Status.VRRPInstances, e.VRRPInstanceStatus)
	}
	next.Status.Masters = strings.Join(masters, ",")
	accepted := acceptedCondition(instance)
	meta.SetStatusCondition(&next.Status.Conditions, accepted)
	meta.SetStatusCondition(&next.Status.Conditions, readyCondition(instance, elections))
	if equality.Semantic.DeepEqual(instance.Status, next.Status) {
		return nil
	}

	next = next.DeepCopy() // the answer is decoded into it, and Applied is shared with the cache
	if err := r.api.Status().Update(ctx, next); err != nil {
		return err
	}
	r.api.Announce(next, instance.Status.Conditions, accepted, len(instance.Refused) == 0)
	if instance.Status.Masters != next.Status.Masters && len(masters) > 0 {
		r.api.Event(next, true, "Masters", "The masters are now "+next.Status.Masters+".")
	}
	return nil
}

func acceptedCondition(instance groups.Instance) metav1.Condition {
	if len(instance.Refused) == 0 {
		return status.Condition(instance, v1alpha1.ConditionAccepted, true, "Accepted", "All its groups are valid.")
	}
	var sentences []string
	for _, r := range instance.Refused {
		sentences = append(sentences, fmt.Sprintf("Group %d is not applied: %s.", r.ID, r.Message))
	}
	message := fmt.Sprintf("%.2000s", strings.Join(sentences, " "))
	return status.Condition(instance, v1alpha1.ConditionAccepted, false, instance.Refused[0].Reason, message)
}

func readyCondition(instance groups.Instance, elections []election) metav1.Condition {
	ready := func(holds bool, reason, message string) metav1.Condition {
		return status.Condition(instance, v1alpha1.ConditionReady, holds, reason, message)
	}
	var reasons, sentences []string
	for _, e := range elections {
		if e.reason != "" {
			reasons = append(reasons, e.reason)
			sentences = append(sentences, e.message)
		}
	}
	switch {
	case len(elections) == 0:
		return ready(false, "NoGroup", "None of its groups runs; see the condition Accepted.")
	case len(reasons) > 0:
		return ready(false, reasons[0], fmt.Sprintf("%.2000s", strings.Join(sentences, " ")))
	}
	return ready(true, "Elected", "Each group that runs has one master.")
}
