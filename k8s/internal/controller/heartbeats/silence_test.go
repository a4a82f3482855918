package heartbeats

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	ct "github.com/weir-lb/weir/k8s/internal/controller/controllertest"
)

func TestAnApplianceIsSilentAfterThreeHeartbeatsByOurClock(t *testing.T) {
	c := ct.New()
	// All their clocks are years behind.
	const beat = `heartbeat: "2001-01-01T00:00:00Z"`
	dead := ct.Add[v1alpha1.Appliance](t, c, "metadata: {name: dead}, status: {"+beat+"}")
	alive := ct.Add[v1alpha1.Appliance](t, c, "metadata: {name: alive}, status: {"+beat+"}")
	stopped := ct.Add[v1alpha1.Appliance](t, c, "metadata: {name: stopped}, status: {"+beat+
		`, conditions: [{type: Ready, status: "False", reason: Stopped}]}`)

	m := New(c.Client())
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	expect := func(after time.Duration, want string) {
		t.Helper()
		alive.Status.Heartbeat.Time = alive.Status.Heartbeat.Add(time.Second)
		c.Put(alive)
		if err := m.Check(t.Context(), start.Add(after)); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, a := range []*v1alpha1.Appliance{dead, alive, stopped} {
			got = append(got, ct.Condition(ct.Latest(c, a).Status.Conditions, v1alpha1.ConditionReady))
		}
		ct.Expect(t, after.String(), strings.Join(got, ","), want)
	}
	expect(0, ",,False Stopped")
	expect(30*time.Second, ",,False Stopped")
	expect(31*time.Second, "Unknown Silent,,False Stopped")
	expect(time.Minute, "Unknown Silent,,False Stopped")
	ct.Expect(t, "events", c.TakeEvents(), "Warning Silent")
}

type unreachable struct{ client.Reader }

func (unreachable) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return errors.New("no route to the API server")
}

func TestAnOutageOfTheAPIServerStartsTheTimeoutAgain(t *testing.T) {
	c := ct.New()
	ct.Add[v1alpha1.Appliance](t, c, "metadata: {name: a}")
	m := New(c.Client())
	for minute, live := range []client.Reader{c.Client().Live, unreachable{}, c.Client().Live} {
		m.api.Live = live
		err := m.Check(t.Context(), time.Unix(int64(60*minute), 0))
		if (err != nil) != (minute == 1) || c.Writes > 0 {
			t.Fatalf("minute %d: %d writes: %v", minute, c.Writes, err)
		}
	}
}
