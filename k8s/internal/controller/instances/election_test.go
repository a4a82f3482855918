package instances

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	ct "github.com/weir-lb/weir/k8s/internal/controller/controllertest"
	"github.com/weir-lb/weir/k8s/internal/controller/fleet"
	"github.com/weir-lb/weir/k8s/internal/ipam"
)

func TestWhoIsMaster(t *testing.T) {
	role := func(appliance, role string, since, heartbeat int64) fleet.Role {
		r := v1alpha1.VRRPRole{Role: role, Since: metav1.Unix(since, 0)}
		return fleet.Role{Appliance: appliance, Heartbeat: time.Unix(heartbeat, 0), VRRPRole: r}
	}
	for name, c := range map[string]struct {
		roles          []fleet.Role
		master, reason string
	}{
		"a pair":             {[]fleet.Role{role("a", "master", 0, 50), role("b", "backup", 0, 50)}, "a", ""},
		"the master is dead": {[]fleet.Role{role("a", "master", 0, 40), role("b", "master", 45, 50)}, "b", ""},
		"split brain": {
			[]fleet.Role{role("a", "master", 0, 50), role("b", "master", 45, 50)}, "a,b", "SeveralMasters",
		},
		"all are idle":      {[]fleet.Role{role("a", "idle", 0, 50)}, "", "NoMaster"},
		"nobody takes part": {nil, "", "NoAppliance"},
	} {
		if got := summarize(7, c.roles); got.Master != c.master || got.reason != c.reason {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

const group7 = `{id: 7, interface: {name: eth0}, virtualIPAddresses: [{address: 192.0.2.1}], snatAddresses: [192.0.2.2]}`

func add(t *testing.T, c *ct.Cluster, name string) *v1alpha1.KeepalivedInstance {
	return ct.Add[v1alpha1.KeepalivedInstance](t, c, "metadata: {name: "+name+"}, spec: {vrrpInstances: ["+group7+"]}")
}

func TestStatusNamesTheMasterAndRefusesADuplicateID(t *testing.T) {
	c := ct.New()
	appliances := fleet.New()
	r := New(c.Client(), ct.Ledger("192.0.2.0/24"), appliances, 187)
	first := add(t, c, "first")
	second := add(t, c, "second")
	r.Update(nil, second, nil)
	r.Update(nil, first, nil)
	ct.Expect(t, "without an appliance", r.FirstGroup("first"), "{true false}")
	appliances.UpdateAppliance(nil, ct.Add[v1alpha1.Appliance](t, c,
		"metadata: {name: lb}, status: {vrrp: [{id: 7, origin: KeepalivedInstance first, role: master}]}"))
	ct.Expect(t, "with an appliance", r.FirstGroup("first"), "{true true}")
	ct.Expect(t, "the duplicate", r.FirstGroup("second"), "{false false}")

	if err := r.Reconcile(t.Context()); err != nil {
		t.Fatal(err)
	}
	describe := func(i *v1alpha1.KeepalivedInstance) string {
		s := ct.Latest(c, i).Status
		accepted := ct.Condition(s.Conditions, v1alpha1.ConditionAccepted)
		return s.Masters + "; " + accepted + "; " + ct.Condition(s.Conditions, v1alpha1.ConditionReady)
	}
	ct.Expect(t, "first", describe(first), "7=lb; True Accepted; True Elected")
	ct.Expect(t, "second", describe(second), "; False DuplicateID; False NoGroup")
	ct.Expect(t, "events", c.TakeEvents(), "Normal Accepted, Normal Masters, Warning DuplicateID")
}

func TestAServiceMayPinAVirtualAddressButNotOneForSourceNAT(t *testing.T) {
	c := ct.New()
	ledger := ct.Ledger("192.0.2.1-192.0.2.3")
	New(c.Client(), ledger, fleet.New(), 187).Update(nil, add(t, c, "first"), nil)
	for pin, want := range map[string]string{"": "[192.0.2.3]", "192.0.2.1": "[192.0.2.1]", "192.0.2.2": "[]"} {
		claimant := ipam.Claimant{
			Kind:     "Gateway",
			Object:   &metav1.ObjectMeta{Namespace: "shop", Name: "g" + pin},
			Pins:     []string{pin},
			Families: []string{"IPv4"},
		}
		addrs, _ := ledger.PlanClaimant(claimant, new(metav1.ObjectMeta)).Grant(new([]metav1.Condition), 0)
		ct.Expect(t, "pin "+pin, addrs, want)
	}
}
