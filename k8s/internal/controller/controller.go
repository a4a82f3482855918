// Package controller gives Services, ElasticIPs and Gateways their addresses, and writes the status of
// Weir's resources. It knows nothing of packets, and no appliance waits for it to forward.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/recorder"
	gw "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/elastic"
	"github.com/weir-lb/weir/k8s/internal/ipam"
	"github.com/weir-lb/weir/k8s/internal/policy"
)

//go:generate go tool controller-gen rbac:roleName=controller,fileName=controller.yaml paths=. output:rbac:dir=../../../deploy/helm/weir/rules

// A Service's finalizer and annotations go in the same write as its status, so its spec is out of reach.
//
// +kubebuilder:rbac:groups="",resources=services;namespaces,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch
// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=elasticips,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=services/status,verbs=patch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch
// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=addresspools;servicepolicies;bgppeers;appliances;keepalivedinstances,verbs=list;watch
// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=addresspools/status;servicepolicies/status;appliances/status;keepalivedinstances/status;elasticips/status,verbs=update

const name = "weir-controller"

// Options is the command line.
type Options struct {
	Class ipam.Class
	// Method applies where no policy says otherwise.
	Method   policy.Method
	Policies bool

	// VRRP describes the pools' built-in group.
	VRRP v1alpha1.PoolVRRP

	LeaderElect bool
	Namespace   string // of the Lease, and of the key for flow sync

	MetricsListen, HealthListen string // empty for none
	Log                         *slog.Logger
}

// An api is what the controller's parts have in common.
type api struct {
	client.Client               // reads from the cache
	live          client.Reader // reads from the API server
	events        recorder.EventRecorder
	log           *slog.Logger
}

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(
		corev1.AddToScheme(scheme), rbacv1.AddToScheme(scheme), authenticationv1.AddToScheme(scheme),
		v1alpha1.AddToScheme(scheme), gw.Install(scheme),
	)
}

// connect returns a client without a cache.
func connect(config *rest.Config) (client.Client, error) {
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	return client.New(config, client.Options{Scheme: scheme})
}

// Run works until ctx ends, or the lease is lost.
func Run(ctx context.Context, config *rest.Config, o Options) error {
	scheme, err := newScheme()
	if err != nil {
		return err
	}
	health := new(health)
	options := manager.Options{
		Scheme: scheme, Metrics: metrics.Options{BindAddress: cmp.Or(o.MetricsListen, "0")},
		Cache: cache.Options{DefaultTransform: trim, DefaultWatchErrorHandler: health.watchFailed},
	}
	if o.LeaderElect {
		if config, err = elect(config, o.Namespace, &options); err != nil {
			return err
		}
	}
	m, err := manager.New(config, options)
	if err != nil {
		return err
	}

	a := api{m.GetClient(), m.GetAPIReader(), m.GetEventRecorder(name), o.Log}
	ledger := ipam.NewLedger(o.Class)
	fleet := newFleet(a)
	instances := &instances{api: a, builtInID: int(o.VRRP.ID), ledger: ledger, fleet: fleet, objects: make(map[string]*v1alpha1.KeepalivedInstance)}
	pools := &pools{api: a, ledger: ledger, builtIn: o.VRRP, fleet: fleet, instances: instances}
	elastics := &elastics{api: a, ledger: ledger, fleet: fleet, pods: &pods{cache: m.GetCache()}, objects: make(map[string]*v1alpha1.ElasticIP)}
	gateways := &gateways{api: a, ledger: ledger, fleet: fleet, cache: m.GetCache(), method: o.Method}
	err = errors.Join(
		(&services{api: a, Options: o, ledger: ledger, pools: pools, fleet: fleet, elastics: elastics, gateways: gateways, policies: &policies{api: a, fleet: fleet}}).register(m),
		m.Add(a.every(time.Second, "update the pools' status", pools.report)),
		m.Add(a.every(v1alpha1.HeartbeatInterval/2, "look after the Appliances", fleet.inspect)),
		m.Add(a.every(time.Second, "update the KeepalivedInstances' status", instances.report)),
		m.Add(a.every(syncKeyInterval, "create the key for flow sync", a.createSyncKey(o.Namespace))),
		health.serve(m, o.HealthListen),
	)
	if err != nil {
		return err
	}
	return m.Start(ctx)
}

// trim drops what would only cost memory.
func trim(item any) (any, error) {
	if pod, ok := item.(*corev1.Pod); ok {
		elastic.Trim(pod)
	}
	if node, ok := item.(*corev1.Node); ok {
		trimNode(node)
	}
	return cache.TransformStripManagedFields()(item)
}

// every does periodic work while this controller leads, and logs each new failure.
func (a api) every(interval time.Duration, what string, work func(context.Context) error) manager.RunnableFunc {
	return func(ctx context.Context) error {
		var last error
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			err := work(ctx)
			if !harmless(err) && ctx.Err() == nil && fmt.Sprint(err) != fmt.Sprint(last) {
				a.log.Error("cannot "+what, "error", err)
			}
			last = err
		}, interval)
		return nil
	}
}

// announce makes an Event of a condition that has been written, unless that says what one of before does.
func (a api) announce(object client.Object, before []metav1.Condition, c metav1.Condition, good bool) {
	if c.Reason == ipam.ReasonProbing { // which passes in a moment
		return
	}
	if old := meta.FindStatusCondition(before, c.Type); old == nil || old.Reason != c.Reason || old.Message != c.Message {
		a.event(object, good, c.Reason, c.Message)
	}
}

func (a api) event(object client.Object, good bool, reason, message string) {
	kind := corev1.EventTypeNormal
	if !good {
		kind = corev1.EventTypeWarning
	}
	const longest = 1024 // that the API server takes
	a.events.Eventf(object, nil, kind, reason, "Reconcile", "%s", strings.ToValidUTF8(message[:min(len(message), longest)], ""))
	a.log.Info(message, "object", client.ObjectKeyFromObject(object), "reason", reason)
}

// harmless reports whether a write succeeded, or failed only because there is news of its object.
func harmless(err error) bool {
	return err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err)
}

func condition(object client.Object, kind string, holds bool, reason, message string) metav1.Condition {
	c := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message, ObservedGeneration: object.GetGeneration()}
	if holds {
		c.Status = metav1.ConditionTrue
	}
	return c
}
