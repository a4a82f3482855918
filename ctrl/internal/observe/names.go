package observe

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/weir-lb/weir/ctrl/internal/names"
	"github.com/weir-lb/weir/ctrl/model"
)

// For so long, open flows are held to an edited firewall's names. A first answer may take some tries.
const editTime = time.Minute

// Answer returns what is known of a DNS name in a firewall.
func (o *Observer) Answer(name string) names.Answer { return o.answers.get(name) }

// Names lists the DNS names of all firewalls, in order.
func (o *Observer) Names() []string { return slices.Sorted(maps.Keys(o.answers.byKey)) }

// AwaitsNames reports whether a name in a VIP's firewall has yet to be looked up.
func (o *Observer) AwaitsNames(vip model.VIP) bool {
	return slices.ContainsFunc(vip.FlowPolicy.Names(), func(name string) bool { return !o.Answer(name).Tried })
}

// SetAnswer records news from the resolver.
func (o *Observer) SetAnswer(result names.Result) {
	newError := result.Error != "" && result.Error != o.Answer(result.Name).Error
	switch {
	case newError && !result.Known():
		o.log.Warn("DNS has not answered for a firewall's name, "+
			"so drop rules with it match every new flow, and allow rules none",
			"name", result.Name, "error", result.Error)
	case newError:
		o.log.Warn("cannot look up a firewall's name, so its last answer stays",
			"name", result.Name, "addresses", len(result.Addrs), "error", result.Error)
	}
	o.answers.set(result.Name, result.Answer)
	for user := range o.answers.users(result.Name) {
		o.vips.Invalidate(user)
	}
}

// NoteEdit is told of each VIP that is replaced.
func (o *Observer) NoteEdit(now time.Time, old, next model.VIP) {
	if old.FlowPolicy == next.FlowPolicy || len(next.FlowPolicy.Names()) == 0 {
		return
	}
	if old.FlowPolicy == nil || !reflect.DeepEqual(old.FlowPolicy.Firewall, next.FlowPolicy.Firewall) {
		o.edited[next.Key] = now
	}
}

// Edited reports whether a VIP's firewall has names, and has changed lately.
func (o *Observer) Edited(key model.Key) bool { return !o.edited[key].IsZero() }

func (o *Observer) forgetEdits(now time.Time) {
	for key, at := range o.edited {
		if now.Sub(at) > editTime {
			delete(o.edited, key)
			o.vips.Invalidate(key)
		}
	}
}
