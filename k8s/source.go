// Package k8s feeds an appliance from a cluster: it follows the resources, turns
// them into changes of the model, and reports on the appliance's own object. It
// knows nothing of the file's VIPs, or of how packets are forwarded.
package k8s

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

//go:generate go tool controller-gen rbac:roleName=appliance,fileName=appliance.yaml paths=. output:rbac:dir=../deploy/helm/weir/rules

// +kubebuilder:rbac:groups="",resources=services;nodes,verbs=list;watch
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=list;watch
// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=addresspools;servicepolicies;bgppeers;keepalivedinstances;elasticips,verbs=list;watch
// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=appliances,verbs=list;watch;create;patch
// +kubebuilder:rbac:groups=rivora.zyvor.dev,resources=appliances/status,verbs=patch

// Options is what cannot change while a Source runs.
type Options struct {
	Kubeconfig string // empty for the pod's own account
	Namespace  string // of the Secrets; empty for the account's
	Policies   bool
	StateDir   string // holds the last good model
	Log        *slog.Logger
}

// Settings is what can.
type Settings struct {
	Name         string // of the appliance
	Labels       map[string]string
	Class        string
	BackendCIDRs []netip.Prefix // empty for any
	Probes       bool           // of Services whose policy asks for none
	Timing       model.Timing
	PodRoutes    bool
	SyncKey      bool // is to be read from its Secret
	// AllowedCommunities lists those that policies may use. Nil means all but the blackhole community.
	AllowedCommunities []model.Community
}

// An Appliance is what a Source feeds.
type Appliance interface {
	// ApplyCluster is given only valid changes, one at a time.
	ApplyCluster(context.Context, model.Change) error
	// Describe returns the name, labels and status of its object, and why it is not ready.
	Describe(context.Context) (v1alpha1.Appliance, []string, error)
	// ProbeAddresses returns who has each address, or an empty string if nobody does. It leaves out what it cannot tell.
	ProbeAddresses(context.Context, []model.AddressProbe) (map[netip.Addr]string, error)
}

// A Source follows one cluster. Its methods may be called from any goroutine.
type Source struct {
	Options
	server    string
	clients   clients
	news      news
	watches   watches
	state     state // belongs to the goroutine in follow
	prober    *prober
	saver     saver
	secrets   secrets
	reportNow chan struct{}
	link      link

	stop    context.CancelFunc
	running sync.WaitGroup
}

// New reads the credentials, and does not use them yet.
func New(o Options) (*Source, error) {
	config, err := rest.InClusterConfig()
	if err != nil {
		err = fmt.Errorf("kubernetes: %w; outside a pod, set kubernetes.kubeconfig", err)
	}
	loaded := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: o.Kubeconfig}, nil)
	if o.Kubeconfig != "" {
		if config, err = loaded.ClientConfig(); err != nil {
			err = fmt.Errorf("kubernetes.kubeconfig: %w", err)
		}
	}
	if err == nil && o.Namespace == "" {
		o.Namespace, _, err = loaded.Namespace()
	}
	if err != nil {
		return nil, err
	}
	if o.Kubeconfig != "" {
		followToken(config, o.Kubeconfig)
	}
	s := &Source{Options: o, server: config.Host, stop: func() {}}
	for _, wake := range []*chan struct{}{&s.news.wake, &s.saver.wake, &s.secrets.wake, &s.reportNow} {
		*wake = make(chan struct{}, 1)
	}
	s.link.log, s.link.troubles, s.link.refusals = o.Log, make(map[string]trouble), make(map[string]time.Time)
	s.clients, err = newClients(config)
	return s, err
}

// Start applies the saved model, if there is one, and then follows the cluster until Close.
func (s *Source) Start(a Appliance, settings Settings) error {
	ctx, stop := context.WithCancel(logr.NewContextWithSlogLogger(context.Background(), s.Log))
	s.stop, s.state = stop, newState(settings, s.Log)
	s.prober = s.state.prober
	if err := s.restore(ctx, a); err != nil {
		return err
	}
	if err := s.watch(ctx); err != nil {
		return err
	}
	saving, stopSaving := context.WithCancel(context.Background())
	s.running.Go(func() {
		defer stopSaving() // only once it has been offered the last model
		s.follow(ctx, a)
	})
	s.running.Go(func() { s.saver.run(saving, s.StateDir, s.Log) })
	s.running.Go(func() { s.report(ctx, a) })
	s.running.Go(func() { s.probe(ctx, a) })
	s.running.Go(func() { s.fetchSecrets(ctx) })
	return nil
}

// Configure replaces the settings. It does not wait for them to take effect.
func (s *Source) Configure(settings Settings) {
	s.news.add(func(b *batch) { b.settings = &settings })
}

// Report has the Appliance brought up to date now. It does not wait for that.
func (s *Source) Report() { signal(s.reportNow) }

// Close saves the model, and marks the Appliance as stopped if the API server answers at once.
func (s *Source) Close() {
	s.stop()
	s.running.Wait()
}

func (s *Source) restore(ctx context.Context, a Appliance) error {
	saved, err := load(s.StateDir)
	if err != nil {
		s.Log.Error("cannot use a saved file, so what it held waits for the API server", "error", err)
	}
	if saved == nil {
		return a.ApplyCluster(ctx, model.Change{Routes: new([]model.Route)}) // none that a killed process left
	}
	s.Log.Info("serving the saved model until the API server answers", "services", len(saved.services), "saved", saved.time)
	s.link.restored(saved.time)
	return s.publish(ctx, a, s.state.restore(saved))
}

// follow holds all news back while a watch is incomplete, so that "not allowed" never reads as "there is none".
func (s *Source) follow(ctx context.Context, a Appliance) {
	var pending batch
	for {
		var review <-chan time.Time
		if !s.state.review.IsZero() {
			review = time.After(time.Until(s.state.review))
		}
		select {
		case <-ctx.Done():
			return
		case <-s.news.wake:
		case <-review:
			pending.peering, s.state.review = true, time.Time{}
		}
		live := s.watches.synced() && !s.link.forbidden() // before the news is taken, so that it has all that was listed
		s.news.moveTo(&pending)
		if err := s.watchSurroundings(ctx); err != nil { // after, so that they are watched for every Gateway in the news
			s.Log.Error("cannot watch what Gateways need", "error", err)
		}
		live = live && s.watches.synced()
		var change model.Change
		switch {
		case live:
			change, pending = s.state.update(pending, &s.watches), batch{}
		case pending.settings != nil:
			change, pending.settings = s.state.restrict(*pending.settings), nil
		default:
			continue
		}
		if err := s.publish(ctx, a, change); err != nil && ctx.Err() == nil {
			s.Log.Error("cannot apply the cluster's Services", "error", err)
		}
		if live {
			s.link.synced()
		}
		if live && s.state.askProber(&s.watches) {
			s.Report()
			s.news.add(func(b *batch) { b.probes = true })
		}
		if live && s.state.unsaved {
			s.state.unsaved = false
			s.saver.offer(s.state.snapshot(time.Now()))
		}
	}
}

func (s *Source) publish(ctx context.Context, a Appliance, change model.Change) (err error) {
	if !reflect.ValueOf(change).IsZero() {
		err = a.ApplyCluster(ctx, change)
	}
	if change.Drained != nil {
		s.Report()
	}
	refs := s.state.peering.secrets()
	if old := s.secrets.wanted.Swap(&refs); old == nil || !slices.Equal(*old, refs) {
		signal(s.secrets.wake)
	}
	s.link.serving(s.state.summary())
	return err
}
