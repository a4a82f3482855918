package desired

import (
	"testing"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/secrets"
	"github.com/weir-lb/weir/k8s/internal/translate"
)

func TestASessionKeepsItsPasswordUntilItsSecretSaysOtherwise(t *testing.T) {
	var current peering
	step := func(what, secret string, fetched *secrets.Result, want string) {
		t.Helper()
		ref := v1alpha1.SecretKey{Name: secret, Key: "password"}
		results := make(secrets.Results)
		if fetched != nil {
			results[ref] = *fetched
		}
		next := peering{peers: []translate.Peer{{Peer: model.Peer{Origin: "BGPPeer tor"}, Secret: ref}}}
		next.passwords = nextPasswords(current, next, results)
		current = next
		peer := current.bgpPeers()[0]
		if got := string(peer.Password) + peer.Refusal; got != want {
			t.Fatalf("%s: got %q, want %q", what, got, want)
		}
	}
	outage := &secrets.Result{Failure: "unreachable", Transient: true}
	step("at the start", "a", nil, "its Secret has yet to be read")
	step("an outage without a password", "a", outage, "unreachable")
	step("it is read", "a", &secrets.Result{Password: "one"}, "one")
	step("an outage", "a", outage, "one")
	step("another Secret is named", "b", nil, "one")
	step("that is read", "b", &secrets.Result{Password: "two"}, "two")
	step("it is deleted", "b", &secrets.Result{Failure: "gone"}, "gone")
}
