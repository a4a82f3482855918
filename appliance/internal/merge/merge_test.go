package merge

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"testing"

	"github.com/weir-lb/weir/ctrl/model"
)

// record returns a Merger, and the last change that it has applied.
func record() (*Merger, *model.Change) {
	last := new(model.Change)
	apply := func(_ context.Context, c model.Change) error {
		*last = c
		return nil
	}
	return New(apply, slog.New(slog.DiscardHandler)), last
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFlowSyncHasThePeersOfBothAndPrefersTheFilesKey(t *testing.T) {
	peers := func(s string) []netip.AddrPort { return []netip.AddrPort{netip.MustParseAddrPort(s)} }
	m, last := record()
	cluster := model.FlowSync{Key: "cluster", Peers: peers("192.0.2.4:1")}
	must(t, m.ApplyCluster(t.Context(), model.Change{FlowSync: &cluster}))
	for want, file := range map[string]model.FlowSync{
		"file [192.0.2.3:1 192.0.2.4:1]": {Port: 1, Key: "file", Peers: peers("192.0.2.3:1")},
		"cluster [192.0.2.4:1]":          {Port: 1},
		" []":                            {}, // turned off
	} {
		must(t, m.ApplyFile(t.Context(), model.Config{FlowSync: file}))
		if got := fmt.Sprintf("%s %v", string(last.FlowSync.Key), last.FlowSync.Peers); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestPeersAndElectionsWaitForTheStart(t *testing.T) {
	peers := func(asn uint32) []model.Peer { return []model.Peer{{Session: model.Session{ASN: asn}}} }
	m, last := record()
	must(t, m.ApplyFile(t.Context(), model.Config{Peers: peers(1)}))
	must(t, m.ApplyCluster(t.Context(), model.Change{Peers: new(peers(2)), Stage: new(model.Stale)}))
	if last.Peers != nil || *last.Stage != model.Partial {
		t.Fatalf("before the start: peers %v, stage %v", last.Peers, *last.Stage)
	}
	must(t, m.Start(t.Context()))
	if got := *last.Peers; len(got) != 2 || got[0].ASN != 1 || *last.Stage != model.Stale {
		t.Fatalf("at the start: peers %v, stage %v", got, *last.Stage)
	}
	must(t, m.ApplyCluster(t.Context(), model.Change{Stage: new(model.Complete)}))
	if *last.Stage != model.Complete {
		t.Fatalf("once the cluster is read: stage %v", *last.Stage)
	}
}

func TestEitherTheOperatorOrTheClusterKeepsItDrained(t *testing.T) {
	for _, operator := range []bool{false, true} {
		for _, cluster := range []bool{false, true} {
			m, last := record()
			must(t, m.ApplyCluster(t.Context(), model.Change{Drained: &cluster}))
			byCluster, err := m.SetDrained(t.Context(), operator)
			must(t, err)
			first := *last.Drained
			must(t, m.ApplyCluster(t.Context(), model.Change{Drained: &cluster}))
			if want := operator || cluster; first != want || *last.Drained != want || byCluster != cluster {
				t.Errorf("operator %v, cluster %v: got %v, %v and %v", operator, cluster, first, *last.Drained,
					byCluster)
			}
		}
	}
}
