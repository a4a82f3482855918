package lease

import (
	"context"
	"testing"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

type memoryLock struct {
	resourcelock.Interface
	record resourcelock.LeaderElectionRecord
}

func (m *memoryLock) Identity() string { return "us" }

func (m *memoryLock) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	return new(m.record), nil, nil
}

func (m *memoryLock) Update(_ context.Context, record resourcelock.LeaderElectionRecord) error {
	m.record = record
	return nil
}

func TestStoppingGivesUpOnlyOurOwnLease(t *testing.T) {
	for holder, want := range map[string]string{"us": "", "successor": "successor"} {
		stored := new(memoryLock)
		l := &lease{Interface: stored}
		_ = l.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: "us"})
		stored.record.HolderIdentity = holder
		_, _, _ = l.Get(t.Context())
		_ = l.Update(t.Context(), resourcelock.LeaderElectionRecord{})
		if stored.record.HolderIdentity != want || l.renewed.Load() != nil {
			t.Errorf("held by %s, it went to %q, and writes are allowed since %v", holder, stored.record.HolderIdentity,
				l.renewed.Load())
		}
	}
}
