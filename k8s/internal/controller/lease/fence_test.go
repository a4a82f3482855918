package lease

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

type answering struct{}

func (answering) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{Body: http.NoBody}, nil
}

func TestOnlyReadsPassWithoutAFreshLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &lease{Interface: new(memoryLock)}
		expect := func(when string, wantWrites bool) {
			t.Helper()
			for method, want := range map[string]bool{http.MethodGet: true, http.MethodPatch: wantWrites} {
				response, err := fence{answering{}, l}.RoundTrip(&http.Request{Method: method})
				if err == nil {
					err = response.Body.Close()
				}
				if (err == nil) != want {
					t.Errorf("%s: %s gives %v", when, method, err)
				}
			}
		}
		expect("before the election", false)
		if err := l.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: "us"}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(renewDeadline)
		expect("at the deadline", true)
		time.Sleep(time.Millisecond)
		expect("after a freeze", false)
	})
}
