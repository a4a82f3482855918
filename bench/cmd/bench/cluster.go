package main

import (
	"context"
	"fmt"
	"os"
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

// cluster measures at two sizes. The peer of each figure is a plain client that makes the same requests and does nothing more.
func (b *bench) cluster(t lab.T) {
	for _, services := range []int{1000, 10_000} {
		ok := lab.Run(func(t lab.T) {
			e := b.newEstate(t, services)
			b.allocate(t, e)
			b.follow(t, e)
		})
		if !ok {
			t.Fatalf("with %d Services", services)
		}
	}
}

func (e *estate) title(measure string) string {
	return fmt.Sprintf("%d Services: %s", e.services, measure)
}

// watch follows a kind from now on.
func (e *estate) watch(t lab.T, list client.ObjectList) watch.Interface {
	lab.Check(t, e.API.List(context.Background(), list, client.Limit(1)))
	w, err := e.API.Watch(context.Background(), list, &client.ListOptions{Namespace: estateNamespace, Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}})
	lab.Check(t, err)
	return w
}

func next(t lab.T, w watch.Interface) client.ObjectKey {
	select {
	case event := <-w.ResultChan():
		lab.Check(t, lab.Equal("event", event.Type, watch.Modified))
		return client.ObjectKeyFromObject(event.Object.(client.Object))
	case <-time.After(3 * lab.Patience):
		t.Fatalf("the watch has gone quiet")
		return client.ObjectKey{}
	}
}

func (b *bench) allocate(t lab.T, e *estate) {
	own, plain := b.report.series(e.title("addresses given"), "Weir", "a second"), b.report.series(e.title("addresses given"), "plain writes", "a second")
	began := time.Now()
	e.each(t, plainWrites, func(i int) error {
		return e.API.Status().Patch(context.Background(), e.service(i), client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {"a": "b"}}}`)))
	})
	plain.add(plainWrites / time.Since(began).Seconds())

	w := e.watch(t, &corev1.ServiceList{})
	defer w.Stop()
	controller := e.StartController(t)
	controller.Quiet()
	given := map[client.ObjectKey]bool{next(t, w): true} // a Service's later writes are of its condition Served
	began = time.Now()
	for len(given) < e.services {
		given[next(t, w)] = true
	}
	own.add(float64(e.services-1) / time.Since(began).Seconds())
	b.report.expect(own, atLeast(200))
	b.report.ratio("Weir to plain", own, plain, reported)
	b.report.series(e.title("peak memory"), "controller", "MiB").add(peak(t, controller.PID()))
}

// peak is the most that a process has had resident, in MiB. That includes the BPF arrays that it maps.
func peak(t lab.T, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	lab.Check(t, err)
	return find(t, string(status), `VmHWM:\s+(\d+) kB`) / 1024
}

func (b *bench) follow(t lab.T, e *estate) {
	const starts, changes = "until all forward", "from sending a slice"
	var (
		memory   = b.report.series(e.title("peak memory"), "appliance", "MiB")
		cold     = b.report.series(e.title(starts), "cold start", "s")
		list     = b.report.series(e.title(starts), "plain lists", "s")
		saved    = b.report.series(e.title(starts), "start from the saved model", "s")
		middle   = b.report.series(e.title(changes), "forwarding, median", "ms")
		forwards = b.report.series(e.title(changes), "forwarding, 99th percentile", "ms")
		watched  = b.report.series(e.title(changes), "plain watch, 99th percentile", "ms")
	)
	b.report.expect(memory, atMost(1024))
	b.report.expect(cold, atMost(15))
	b.report.expect(forwards, atMost(100))
	interleave(min(b.rounds, clusterRounds), []trial{func() {
		began := time.Now()
		lab.Check(t, e.API.List(context.Background(), &corev1.ServiceList{}))
		lab.Check(t, e.API.List(context.Background(), &discoveryv1.EndpointSliceList{}))
		list.add(time.Since(began).Seconds())

		w := e.NewWeir(t, e.File(t, "probes: false"))
		cold.add(e.start(t, w).Seconds())
		own, plain := e.churn(t)
		middle.add(median(own))
		forwards.add(slices.Sorted(slices.Values(own))[sliceEvents*99/100])
		watched.add(slices.Sorted(slices.Values(plain))[sliceEvents*99/100])
		memory.add(peak(t, w.PID()))
		w.Stop(t)
		saved.add(e.start(t, w).Seconds())
		w.Stop(t)
	}})
	b.report.ratio("cold start to plain", cold, list, reported)
	b.report.ratio("forwarding to plain", forwards, watched, reported)
}

func (e *estate) start(t lab.T, w *lab.Weir) time.Duration {
	vip, began := e.vip(t, e.services-1), time.Now()
	w.Launch(t).Quiet()
	lab.Within(t, 3*lab.Patience, func() error {
		time.Sleep(50 * time.Millisecond)
		return lab.Equal("healthy backends", w.Status(t).HealthyBackends, e.services*estateEndpoints)
	})
	e.Client.Dial(t, "tcp", vip)
	return time.Since(began)
}

// churn replaces all of a Service's pods, again and again. It times how soon a connection reaches a new one, and how soon a watch hears.
func (e *estate) churn(t lab.T) (forwarded, heard []float64) {
	w := e.watch(t, &discoveryv1.EndpointSliceList{})
	defer w.Stop()
	for n := range sliceEvents {
		i := n * e.services / sliceEvents
		vip, slice := e.vip(t, i), e.freshSlice(i)
		if n%(sliceEvents/10) == 0 { // the kernel's routes change too, as they do when nodes come and go
			e.Balancer.Sh(t, "ip route add 10.128.0.0/24 via "+lab.OnLAN(100).V4.String(), "ip route del 10.128.0.0/24")
		}
		written, arrived, began := make(chan error, 1), make(chan time.Duration, 1), time.Now()
		go func() { written <- e.API.Update(context.Background(), slice.DeepCopy()) }()
		go func() { <-w.ResultChan(); arrived <- time.Since(began) }()
		for fresh := false; !fresh; time.Sleep(200 * time.Microsecond) {
			c, err := e.Client.TryDial("tcp", vip, 3*time.Millisecond)
			if time.Since(began) > lab.Patience {
				t.Fatalf("%s does not forward to its new pods: %v", vip, err)
			}
			if err == nil { // or else its pod was removed in mid-handshake
				fresh = slices.ContainsFunc(slice.Endpoints, func(p discoveryv1.Endpoint) bool { return p.Addresses[0] == c.Seen.Addr().String() })
				_ = c.Close()
			}
		}
		forwarded = append(forwarded, time.Since(began).Seconds()*1000)
		lab.Check(t, <-written)
		heard = append(heard, (<-arrived).Seconds()*1000)
		time.Sleep(20 * time.Millisecond)
	}
	return forwarded, heard
}
