package daemon

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// Describe turns the status into the appliance's object.
func (a *appliance) Describe(ctx context.Context) (object v1alpha1.Appliance, faults []string, err error) {
	s, err := a.Status(ctx)
	object.Name, object.Labels = strings.ToLower(s.Name), s.Labels
	status := v1alpha1.ApplianceStatus{
		Version: s.Version, VIPs: int32(s.VIPs), Backends: int32(s.Backends), HealthyBackends: int32(s.HealthyBackends),
		Problems: s.Kubernetes.Problems, Drain: string(s.Drain), AllowedCommunities: a.allowedCommunities(),
	}
	for _, i := range s.Interfaces {
		status.Interfaces = append(status.Interfaces, v1alpha1.Interface{Name: i.Name, XDPMode: string(i.XDPMode), ZeroCopy: i.ZeroCopy})
	}
	for _, p := range s.Peers {
		peer := v1alpha1.PeerStatus{
			Address: p.Address.String(), ASN: int64(p.ASN), Origin: p.Origin, State: p.State, Since: metav1.NewTime(p.Since), BFD: p.BFD,
			Advertised: int32(p.Advertised), Withheld: int32(p.Withheld), Received: int32(p.Received), Imported: int32(p.Imported),
			Warnings: p.Warnings, LastError: p.LastError,
		}
		status.BGPPeers = append(status.BGPPeers, peer)
	}
	if len(s.Peers) > 0 {
		status.BGPSessions = fmt.Sprintf("%d/%d", s.Sessions(), len(s.Peers))
	}
	object.Status = status
	return object, s.Faults, err
}

func (a *appliance) allowedCommunities() *[]string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.allowed == nil {
		return nil
	}
	list := []string{}
	for _, c := range a.allowed {
		list = append(list, c.String())
	}
	return &list
}
