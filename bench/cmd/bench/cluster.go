package main

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/bench/lab"
)

const (
	clusterRounds = 3 // at most, since each is long
	sliceEvents   = 500
	plainWrites   = 1000
)

// cluster measures at two sizes.
// The peer of each figure is a plain client that makes the same requests and does nothing more.
func (b *bench) cluster(t lab.T) {
	for _, services := range []int{1000, 10_000} {
		inOwnLab(t, fmt.Sprint(services, " Services"), func(t lab.T) {
			c := b.newBigCluster(t, services)
			b.allocate(t, c)
			b.follow(t, c)
		})
	}
}

func (c *bigCluster) title(measure string) string {
	return fmt.Sprintf("%d Services: %s", c.services, measure)
}

// watch follows a kind from now on.
func (c *bigCluster) watch(t lab.T, list client.ObjectList) watch.Interface {
	lab.Check(t, c.API.List(context.Background(), list, client.Limit(1)))
	fromNow := &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}
	w, err := c.API.Watch(context.Background(), list, &client.ListOptions{Namespace: namespace, Raw: fromNow})
	lab.Check(t, err)
	return w
}

// nextModified waits for the next event of a watch, which must be a change.
func nextModified(t lab.T, w watch.Interface) client.ObjectKey {
	select {
	case event := <-w.ResultChan():
		lab.Check(t, lab.Equal("event", event.Type, watch.Modified))
		return client.ObjectKeyFromObject(event.Object.(client.Object))
	case <-time.After(3 * lab.Patience):
		t.Fatalf("the watch has gone quiet")
		return client.ObjectKey{}
	}
}

func (b *bench) allocate(t lab.T, c *bigCluster) {
	own := b.report.series(c.title("addresses given"), "Weir", "a second")
	plain := b.report.series(c.title("addresses given"), "plain writes", "a second")
	began := time.Now()
	c.each(t, plainWrites, func(i int) error {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {"a": "b"}}}`))
		return c.API.Status().Patch(context.Background(), c.service(i), patch)
	})
	plain.add(plainWrites / time.Since(began).Seconds())

	w := c.watch(t, &corev1.ServiceList{})
	defer w.Stop()
	controller := c.StartController(t)
	controller.Quiet()
	given := map[client.ObjectKey]bool{nextModified(t, w): true} // a Service's later writes are of its condition Served
	began = time.Now()
	for len(given) < c.services {
		given[nextModified(t, w)] = true
	}
	own.add(float64(c.services-1) / time.Since(began).Seconds())
	b.report.expect(own, atLeast(200))
	b.report.ratio("Weir to plain", own, plain, reported)
	b.report.series(c.title("peak memory"), "controller", "MiB").add(peakMemory(t, controller.PID()))
}

func (b *bench) follow(t lab.T, c *bigCluster) {
	const starts, changes = "until all forward", "from sending a slice"
	var (
		memory   = b.report.series(c.title("peak memory"), "appliance", "MiB")
		cold     = b.report.series(c.title(starts), "cold start", "s")
		list     = b.report.series(c.title(starts), "plain lists", "s")
		saved    = b.report.series(c.title(starts), "start from the saved model", "s")
		middle   = b.report.series(c.title(changes), "forwarding, median", "ms")
		forwards = b.report.series(c.title(changes), "forwarding, 99th percentile", "ms")
		watched  = b.report.series(c.title(changes), "plain watch, 99th percentile", "ms")
	)
	b.report.expect(memory, atMost(1024))
	b.report.expect(cold, atMost(15))
	b.report.expect(forwards, atMost(100))
	interleave(min(b.rounds, clusterRounds), []trial{func() {
		began := time.Now()
		lab.Check(t, c.API.List(context.Background(), &corev1.ServiceList{}))
		lab.Check(t, c.API.List(context.Background(), &discoveryv1.EndpointSliceList{}))
		list.add(time.Since(began).Seconds())

		w := c.NewWeir(t, c.File(t, "probes: false"))
		cold.add(c.start(t, w).Seconds())
		own, plain := c.churn(t)
		middle.add(median(own))
		forwards.add(slices.Sorted(slices.Values(own))[sliceEvents*99/100])
		watched.add(slices.Sorted(slices.Values(plain))[sliceEvents*99/100])
		memory.add(peakMemory(t, w.PID()))
		w.Stop(t)
		saved.add(c.start(t, w).Seconds())
		w.Stop(t)
	}})
	b.report.ratio("cold start to plain", cold, list, reported)
	b.report.ratio("forwarding to plain", forwards, watched, reported)
}

func (c *bigCluster) start(t lab.T, w *lab.Weir) time.Duration {
	vip := c.vip(t, c.services-1)
	began := time.Now()
	w.Launch(t).Quiet()
	lab.Within(t, 3*lab.Patience, func() error {
		time.Sleep(50 * time.Millisecond)
		return lab.Equal("healthy backends", w.Status(t).HealthyBackends, c.services*serviceEndpoints)
	})
	c.Client.Dial(t, "tcp", vip)
	return time.Since(began)
}

// churn replaces all of a Service's pods, again and again.
// It times how soon a connection reaches a new one, and how soon a watch hears.
func (c *bigCluster) churn(t lab.T) (forwarded, heard []float64) {
	w := c.watch(t, &discoveryv1.EndpointSliceList{})
	defer w.Stop()
	for n := range sliceEvents {
		i := n * c.services / sliceEvents
		vip := c.vip(t, i)
		slice := c.freshSlice(i)
		if n%(sliceEvents/10) == 0 { // the kernel's routes change too, as they do when nodes come and go
			c.Balancer.Sh(t, "ip route add 10.128.0.0/24 via "+lab.OnLAN(100).V4.String(), "ip route del 10.128.0.0/24")
		}
		written := make(chan error, 1)
		arrived := make(chan time.Duration, 1)
		began := time.Now()
		go func() { written <- c.API.Update(context.Background(), slice.DeepCopy()) }()
		go func() {
			<-w.ResultChan()
			arrived <- time.Since(began)
		}()
		c.awaitPods(t, vip, slice)
		forwarded = append(forwarded, milliseconds(time.Since(began)))
		lab.Check(t, <-written)
		heard = append(heard, milliseconds(<-arrived))
		time.Sleep(20 * time.Millisecond)
	}
	return forwarded, heard
}

// awaitPods connects to a VIP until it reaches a pod of the slice.
func (c *bigCluster) awaitPods(t lab.T, vip netip.AddrPort, slice *discoveryv1.EndpointSlice) {
	began := time.Now()
	for reached := false; !reached; {
		conn, err := c.Client.TryDial("tcp", vip, 3*time.Millisecond)
		if time.Since(began) > lab.Patience {
			t.Fatalf("%s does not forward to its new pods: %v", vip, err)
		}
		if err == nil { // or else its pod was removed in mid-handshake
			answered := func(p discoveryv1.Endpoint) bool { return p.Addresses[0] == conn.Seen.Addr().String() }
			reached = slices.ContainsFunc(slice.Endpoints, answered)
			_ = conn.Close()
		}
		time.Sleep(200 * time.Microsecond)
	}
}
