package desired

import (
	"slices"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/groups"
	"github.com/weir-lb/weir/k8s/internal/secrets"
	"github.com/weir-lb/weir/k8s/internal/translate"
)

// SecretRefs lists the Secrets that this appliance needs.
func (s *State) SecretRefs() []v1alpha1.SecretKey { return s.peering.secretRefs() }

func (p peering) secretRefs() (refs []v1alpha1.SecretKey) {
	for _, peer := range p.peers {
		if peer.Secret.Name != "" {
			refs = append(refs, peer.Secret)
		}
	}
	for _, g := range p.failover.Groups {
		if needsPassword(g) {
			refs = append(refs, g.Secret)
		}
	}
	if p.needsSyncKey {
		refs = append(refs, v1alpha1.FlowSyncKey())
	}
	return refs
}

// needsPassword is false for a group in which this appliance takes no part.
func needsPassword(g groups.Group) bool { return g.Secret.Name != "" && g.Priority != 0 }

// nextPasswords returns what is known of the Secrets that next needs. A session or a group goes on with its password
// while its Secret cannot be fetched, and while another Secret that it has come to name is yet to be read.
func nextPasswords(old, next peering, fetched secrets.Results) secrets.Results {
	former := formerRefs(old, next)
	passwords := make(secrets.Results)
	for _, ref := range next.secretRefs() {
		last, known := old.passwords[ref]
		if !known {
			last, known = old.passwords[former[ref]]
		}
		fresh, wasFetched := fetched[ref]
		switch {
		case wasFetched && (!fresh.Transient || last.Password == ""):
			passwords[ref] = fresh
		case known:
			passwords[ref] = last
		}
	}
	return passwords
}

// formerRefs maps the Secret of each peer and group to the one that it had before.
func formerRefs(old, next peering) map[v1alpha1.SecretKey]v1alpha1.SecretKey {
	former := make(map[v1alpha1.SecretKey]v1alpha1.SecretKey)
	for _, peer := range next.peers {
		i := slices.IndexFunc(old.peers, func(p translate.Peer) bool { return p.Origin == peer.Origin })
		if i >= 0 {
			former[peer.Secret] = old.peers[i].Secret
		}
	}
	for _, group := range next.failover.Groups {
		i := slices.IndexFunc(old.failover.Groups, func(g groups.Group) bool { return g.ID == group.ID })
		if i >= 0 {
			former[group.Secret] = old.failover.Groups[i].Secret
		}
	}
	return former
}
