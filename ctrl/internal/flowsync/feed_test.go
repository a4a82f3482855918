package flowsync

import (
	"context"
	"errors"
	"testing"
)

type watched struct {
	Table
	on bool
}

func (w *watched) Watch(on bool) { w.on = on }

func TestASlowSubscriberIsDroppedAndHoldsUpNoOther(t *testing.T) {
	table := new(watched)
	f := &feed{table: table, subscribers: make(subscribers)}
	slow, dropSlow := context.WithCancelCause(t.Context())
	quick, dropQuick := context.WithCancelCause(t.Context())
	stuck, read := f.subscribe(dropSlow), f.subscribe(dropQuick)
	for range backlog + 1 {
		f.publish(newFrame(kindMark, 0))
		<-read
	}
	if !errors.Is(context.Cause(slow), errSlow) || quick.Err() != nil {
		t.Fatalf("slow: %v; quick: %v", context.Cause(slow), quick.Err())
	}
	f.unsubscribe(stuck)
	if !table.on {
		t.Error("the table is no longer watched")
	}
	f.unsubscribe(read)
	if table.on {
		t.Error("the table is watched for nobody")
	}
}
