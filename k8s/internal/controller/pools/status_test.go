package pools

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	ct "github.com/weir-lb/weir/k8s/internal/controller/controllertest"
	"github.com/weir-lb/weir/k8s/internal/controller/fleet"
	"github.com/weir-lb/weir/k8s/internal/controller/instances"
	"github.com/weir-lb/weir/k8s/internal/ipam"
)

type rig struct {
	*testing.T
	*ct.Cluster
	*Reconciler
}

// newRig has one appliance, on 192.0.2.0/24, that has found 192.0.2.19 free. Its ledger has adopted nothing yet.
func newRig(t *testing.T, builtInID int32) rig {
	c := ct.New()
	appliances := fleet.New()
	appliances.UpdateAppliance(nil, ct.Add[v1alpha1.Appliance](t, c, `metadata: {name: lb}, status: {
		interfaces: [{addresses: [192.0.2.2/24]}], bgpPeers: [{state: established}], addressProbes: {free: [192.0.2.19]}}`))
	ledger := ipam.NewLedger(ipam.Class{})
	ledger.SetProbes(appliances.Probes())
	named := instances.New(c.Client(), ledger, appliances, int(builtInID))
	return rig{t, c, New(c.Client(), ledger, appliances, named, v1alpha1.PoolVRRP{ID: builtInID})}
}

func (r rig) adopt() { r.ledger.Adopt(nil, func(types.NamespacedName) {}) }

func (r rig) add(name, fields string) *v1alpha1.AddressPool {
	p := ct.Add[v1alpha1.AddressPool](r.T, r.Cluster, "metadata: {name: "+name+"}, "+fields)
	r.Update(nil, p, nil)
	return p
}

// statusOf reconciles, and returns the status of one pool.
func (r rig) statusOf(p *v1alpha1.AddressPool) v1alpha1.AddressPoolStatus {
	r.Helper()
	if err := r.Reconcile(r.Context()); err != nil {
		r.Fatal(err)
	}
	return ct.Latest(r.Cluster, p).Status
}

const lan = "spec: {addresses: [192.0.2.10-192.0.2.19]}"

func TestWhoAnswersForAPool(t *testing.T) {
	for _, c := range []struct {
		builtInID    int32
		fields, want string
	}{
		{187, lan, "True BuiltIn [192.0.2.19]"},
		{187, lan + ", status: {vrrp: {snatAddresses: [192.0.2.12]}}", "True BuiltIn [192.0.2.12]"},
		{187, "spec: {addresses: [192.0.2.10-192.0.2.18]}", "False Probing []"},
		{187, "spec: {addresses: [192.0.2.19]}", "False NoSNATAddress []"},
		{187, "spec: {addresses: [203.0.113.0/24]}", "True Routed []"},
		{187, "spec: {addresses: [203.0.113.0/24], protocol: layer2}", "True SecondSubnet []"},
		{187, "spec: {addresses: [192.0.2.10-192.0.2.19], keepalivedInstance: x}", "False InstanceNotFound [192.0.2.19]"},
		{0, lan, "False Disabled []"},
	} {
		r := newRig(t, c.builtInID)
		r.adopt()
		s := r.statusOf(r.add("lan", c.fields))
		got := fmt.Sprint(ct.Condition(s.Conditions, v1alpha1.ConditionFailover), " ", s.VRRP.SNATAddresses)
		ct.Expect(t, c.fields, got, c.want)
	}
}

func TestNothingIsWrittenBeforeTheLedgerKnowsWhatIsTaken(t *testing.T) {
	r := newRig(t, 187)
	p := r.add("lan", lan)
	r.statusOf(p)
	ct.Expect(t, "writes", r.Writes, "0")
	r.adopt()
	ct.Expect(t, "available", r.statusOf(p).AvailableIPs, "9")
}

func TestAFailedWriteIsTriedAgain(t *testing.T) {
	r := newRig(t, 0)
	r.adopt()
	p := r.add("lan", lan)
	r.WriteErr = errors.New("etcd is down")
	if err := r.Reconcile(t.Context()); err == nil {
		t.Fatal("there is no error")
	}
	r.WriteErr = nil
	ct.Expect(t, "available", r.statusOf(p).AvailableIPs, "10")
}

func TestOverlapsConflictsAndMistakesAreShown(t *testing.T) {
	r := newRig(t, 0)
	r.adopt()
	p := r.add("lan", lan)
	r.add("other", "spec: {addresses: [192.0.2.19]}")
	invalid := r.add("invalid", "spec: {addresses: [nonsense]}")
	r.ledger.SetOwned("Node a", map[netip.Addr]string{netip.MustParseAddr("192.0.2.11"): "the address of Node a"})

	s := r.statusOf(p)
	ct.Expect(t, "overlap", ct.Condition(s.Conditions, v1alpha1.ConditionOverlapping), "True Overlapping")
	ct.Expect(t, "conflicts", ct.Condition(s.Conditions, v1alpha1.ConditionConflicts), "True AddressInUse")
	ct.Expect(t, "available", s.AvailableIPs, "9")
	ct.Expect(t, "invalid", ct.Condition(r.statusOf(invalid).Conditions, v1alpha1.ConditionReady), "False Invalid")
}
