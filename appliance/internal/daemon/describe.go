package daemon

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/fastpath"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// Describe turns the status into the appliance's object.
func (a *appliance) Describe(ctx context.Context) (object v1alpha1.Appliance, faults []string, err error) {
	s, err := a.Status(ctx)
	if err != nil {
		return object, nil, err
	}
	availability, err := a.Availability(ctx)
	object.Name, object.Labels = strings.ToLower(s.Name), s.Labels
	status := v1alpha1.ApplianceStatus{
		Version: s.Version, VIPs: int32(s.VIPs), Backends: int32(s.Backends), HealthyBackends: int32(s.HealthyBackends),
		Problems: s.Kubernetes.Problems, Drain: string(s.Drain), AllowedCommunities: a.allowedCommunities(),
	}
	for _, i := range s.Interfaces {
		next := v1alpha1.Interface{Name: i.Name, XDPMode: string(i.XDPMode), ZeroCopy: i.ZeroCopy}
		for _, p := range s.Addresses[i.Name] {
			next.Addresses = append(next.Addresses, p.String())
		}
		status.Interfaces = append(status.Interfaces, next)
	}
	status.VRRP, status.MasterOf = describeGroups(s.Groups)
	routers, _ := a.Routers(ctx) // it fails only as Status does
	for _, addr := range routers {
		status.Routers = append(status.Routers, addr.String())
	}
	status.FlowSync = describeSync(s.Status)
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
	status.Serving = describeServing(availability)
	object.Status = status
	return object, s.Faults, err
}

func describeGroups(groups []ctrl.GroupStatus) (roles []v1alpha1.VRRPRole, masterOf string) {
	var ids []string
	for _, g := range groups {
		roles = append(roles, v1alpha1.VRRPRole{
			ID: int32(g.ID), Interface: g.Interface, Origin: g.Origin, Role: string(g.Role), Since: metav1.NewTime(g.Since), Priority: int32(g.Priority), Reason: g.Reason, Warnings: g.Warnings,
		})
		if g.Role == ctrl.Master {
			ids = append(ids, strconv.Itoa(g.ID))
		}
	}
	return roles, strings.Join(ids, ",")
}

// describeSync offers the best address of the first interface that has one.
func describeSync(s ctrl.Status) *v1alpha1.FlowSyncStatus {
	i := slices.IndexFunc(s.Interfaces, func(i fastpath.InterfaceStats) bool { return len(s.Addresses[i.Name]) > 0 })
	if s.FlowSync == nil || i < 0 {
		return nil
	}
	current := 0
	for _, p := range s.FlowSync.Peers {
		if p.State == ctrl.SyncCurrent {
			current++
		}
	}
	return &v1alpha1.FlowSyncStatus{
		Address: netip.AddrPortFrom(s.Addresses[s.Interfaces[i].Name][0].Addr(), s.FlowSync.Port).String(),
		Error:   s.FlowSync.Error, Current: fmt.Sprintf("%d/%d", current, len(s.FlowSync.Peers)),
	}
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
