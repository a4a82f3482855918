package policy

import (
	"cmp"
	"fmt"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/spec"
)

// A Method is a mode and a kind of backend. Either is empty if it is left to the default.
type Method struct {
	mode     model.Mode
	backends string
}

const pods, nodePorts = "pods", "nodeports"

// The controller tells the appliances of a Method by its name.
var names = map[Method]v1alpha1.Forwarding{
	{model.FullNAT, pods}:      v1alpha1.ForwardToPods,
	{model.FullNAT, nodePorts}: v1alpha1.ForwardToNodePorts,
	{model.NAT, pods}:          v1alpha1.ForwardByNATToPods,
	{model.NAT, nodePorts}:     v1alpha1.ForwardByNATToNodePorts,
	{model.DSR, ""}:            v1alpha1.ForwardByDSR,
	{model.DSRIPIP, ""}:        v1alpha1.ForwardByIPIP,
	{model.DSRGRE, ""}:         v1alpha1.ForwardByGRE,
}

// ParseMethod minds neither spaces nor letter case.
func ParseMethod(mode, backends string) (Method, error) {
	w := Method{model.Mode(spec.Word(mode)), spec.Word(backends)}
	if w.backends != "" && w.backends != pods && w.backends != nodePorts {
		return Method{}, fmt.Errorf("backends: %q is not pods or nodePorts", backends)
	}
	if w.mode != "" && !w.mode.Valid() {
		return Method{}, fmt.Errorf("mode: %q is not fullnat, nat, dsr, dsr-ipip or dsr-gre", mode)
	}
	return w, nil
}

// Or fills in what w leaves out. Naming the backends rules out DSR.
func (w Method) Or(otherwise Method) v1alpha1.Forwarding {
	if w.backends != "" && otherwise.mode.IsDSR() {
		otherwise.mode = ""
	}
	if w.mode = cmp.Or(w.mode, otherwise.mode, model.FullNAT); w.mode.IsDSR() {
		return names[Method{mode: w.mode}]
	}
	return names[Method{w.mode, cmp.Or(w.backends, otherwise.backends, pods)}]
}

// Named returns false for a name from a later version.
func Named(name v1alpha1.Forwarding) (Method, bool) {
	for w, its := range names {
		if its == name {
			return w, true
		}
	}
	return Method{}, false
}

// Mode is empty if it is left to the default.
func (w Method) Mode() model.Mode { return w.mode }

// ToNodePorts reports whether flows go to them.
func (w Method) ToNodePorts() bool { return w.backends == nodePorts }

// ToPods returns the name of the way to the pods in w's mode, which must not be DSR.
func (w Method) ToPods() v1alpha1.Forwarding { return names[Method{w.mode, pods}] }

// WithoutDSR returns the name of w, as a default, with fullnat in place of DSR.
func (w Method) WithoutDSR() v1alpha1.Forwarding {
	return Method{backends: cmp.Or(w.backends, pods)}.Or(w)
}
