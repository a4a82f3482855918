package policy

import (
	"cmp"
	"fmt"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/spec"
)

// A Method is how a Service is forwarded: a mode and a kind of backend. Either is empty if it is left to the default.
type Method struct {
	mode     model.Mode
	backends string
}

// The kinds of backend.
const (
	pods      = "pods"
	nodePorts = "nodeports"
)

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

// ParseMethod ignores spaces and letter case.
func ParseMethod(mode, backends string) (Method, error) {
	m := Method{model.Mode(spec.Word(mode)), spec.Word(backends)}
	if m.backends != "" && m.backends != pods && m.backends != nodePorts {
		return Method{}, fmt.Errorf("backends: %q is not pods or nodePorts", backends)
	}
	if m.mode != "" && !m.mode.Valid() {
		return Method{}, fmt.Errorf("mode: %q is not fullnat, nat, dsr, dsr-ipip or dsr-gre", mode)
	}
	return m, nil
}

// Or fills in what m leaves out, and returns the name of the result. Naming the backends rules out DSR.
func (m Method) Or(otherwise Method) v1alpha1.Forwarding {
	if m.backends != "" && otherwise.mode.IsDSR() {
		otherwise.mode = ""
	}
	m.mode = cmp.Or(m.mode, otherwise.mode, model.FullNAT)
	if m.mode.IsDSR() {
		return names[Method{mode: m.mode}]
	}
	return names[Method{m.mode, cmp.Or(m.backends, otherwise.backends, pods)}]
}

// Named returns the Method with a name, or false for a name from a later version.
func Named(name v1alpha1.Forwarding) (Method, bool) {
	for m, its := range names {
		if its == name {
			return m, true
		}
	}
	return Method{}, false
}

// Mode is empty if it is left to the default.
func (m Method) Mode() model.Mode { return m.mode }

// ToNodePorts reports whether flows go to node ports.
func (m Method) ToNodePorts() bool { return m.backends == nodePorts }

// ToPods returns the name of the Method that goes to the pods in m's mode, which must not be DSR.
func (m Method) ToPods() v1alpha1.Forwarding { return names[Method{m.mode, pods}] }

// WithoutDSR returns the name of m, as a default, with fullnat in place of DSR.
func (m Method) WithoutDSR() v1alpha1.Forwarding {
	return Method{backends: cmp.Or(m.backends, pods)}.Or(m)
}
