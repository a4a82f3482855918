package controllertest

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/controller/queue"
	"github.com/weir-lb/weir/k8s/internal/ipam"
	"github.com/weir-lb/weir/k8s/internal/pool"
)

// Ledger returns a ledger that has one pool, and has adopted an empty cluster.
// It knows of no appliance, so it gives addresses without waiting for probes.
func Ledger(addresses v1alpha1.Addresses) *ipam.Ledger {
	object := &v1alpha1.AddressPool{Spec: v1alpha1.AddressPoolSpec{Addresses: []v1alpha1.Addresses{addresses}}}
	object.Name = "lan"
	l := ipam.NewLedger(ipam.Class{Name: v1alpha1.DefaultClass, Default: true})
	l.SetPools([]*pool.Pool{pool.Parse(object)})
	l.Adopt(nil, func(types.NamespacedName) {})
	return l
}

// A Queue records the names of the requests that are added to it.
type Queue struct {
	queue.Queue
	Names []string
}

// Add records a request.
func (q *Queue) Add(request reconcile.Request) { q.Names = append(q.Names, request.Name) }

// AddAfter records a request at once.
func (q *Queue) AddAfter(request reconcile.Request, _ time.Duration) { q.Add(request) }

// Expect stops a test unless got prints as want.
func Expect(t *testing.T, what string, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Fatalf("%s: got %q, want %q", what, text, want)
	}
}
