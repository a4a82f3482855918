// Package lease elects the leader among the controller's replicas, and fences off the writes of one that may have lost
// its lease. It knows nothing of what is written.
package lease

import (
	"context"
	"errors"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
)

// A lease knows when it was last renewed. A leader that thaws from a freeze goes
// on for a whole renewDeadline, and must not give addresses beside its successor.
type lease struct {
	resourcelock.Interface
	renewed atomic.Pointer[time.Time]
	taken   atomic.Bool // another held it, when it was last read
}

// Elect turns leader election on, by the named Lease.
// It returns a config whose writes fail unless the lease is surely ours.
func Elect(config *rest.Config, namespace, name string, o *manager.Options) (*rest.Config, error) {
	own := rest.CopyConfig(config)
	own.Timeout = renewDeadline / 2
	leases, err := coordination.NewForConfig(own)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // only for people
	l := &lease{Interface: &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Client: leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
	}}
	o.LeaderElection = true
	o.LeaderElectionID = name
	o.LeaderElectionResourceLockInterface = l
	o.LeaderElectionReleaseOnCancel = true
	o.LeaseDuration = new(leaseDuration)
	o.RenewDeadline = new(renewDeadline)

	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return fence{next, l} })
	return config, nil
}

func (l *lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.note(time.Now(), l.Interface.Create(ctx, record))
}

func (l *lease) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil {
		l.taken.Store(record.HolderIdentity != l.Identity())
	}
	return record, raw, err
}

// Update does not give up another's lease, which client-go would do on stopping if it has not yet noticed the loss.
func (l *lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if record.HolderIdentity != "" {
		return l.note(time.Now(), l.Interface.Update(ctx, record))
	}
	l.renewed.Store(nil)
	if l.taken.Load() {
		return nil
	}
	return l.Interface.Update(ctx, record)
}

func (l *lease) note(began time.Time, err error) error {
	if err == nil {
		l.renewed.Store(&began)
		l.taken.Store(false)
	}
	return err
}

// A fence fails every write once the lease has gone unrenewed for renewDeadline.
type fence struct {
	next  http.RoundTripper
	lease *lease
}

func (f fence) RoundTrip(r *http.Request) (*http.Response, error) {
	renewed := f.lease.renewed.Load()
	if r.Method != http.MethodGet && (renewed == nil || time.Since(*renewed) > renewDeadline) {
		return nil, errors.New("the lease has run out, so another controller may lead")
	}
	return f.next.RoundTrip(r)
}
