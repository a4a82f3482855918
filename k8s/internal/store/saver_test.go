package store

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheSaverTriesAgainAndSavesTheLastModelWhenItStops(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	synctest.Test(t, func(t *testing.T) {
		s := NewSaver(dir, slog.New(slog.DiscardHandler))
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { s.Run(ctx) })

		s.Offer(new(Snapshot))
		synctest.Wait()
		if s.Failure() == "" {
			t.Error("saving to a missing folder has not failed")
		}
		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Error(err)
		}
		time.Sleep(retryInterval)
		synctest.Wait()
		if failure := s.Failure(); failure != "" {
			t.Error(failure)
		}

		s.latest.Store(&Snapshot{Drained: true}) // as if the stop had overtaken the wake-up
		stop()
		running.Wait()
		if saved, err := Load(dir); err != nil || !saved.Drained {
			t.Errorf("got %+v: %v", saved, err)
		}
	})
}
