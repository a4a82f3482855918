package translate

import (
	"net/netip"
	"slices"

	"github.com/weir-lb/weir/ctrl/model"
	"github.com/weir-lb/weir/k8s/api/v1alpha1"
	"github.com/weir-lb/weir/k8s/internal/elastic"
)

// ElasticIP serves what the controller has written in the status. Served lists the address that it had last time.
func (c *Cluster) ElasticIP(object *v1alpha1.ElasticIP, served []netip.Addr) Result {
	if object.Status.Address == "" || object.DeletionTimestamp != nil {
		return Result{}
	}
	t := &translation{Cluster: c, Service: Service{Served: served}}
	addr, admitted := t.admit(object.Status.Address)
	if !admitted || object.Status.Applied == nil {
		return t.Result
	}
	e, err := elastic.Read(object, c.Timing)
	if err != nil {
		t.problem("its status is not valid for this version of Weir, so it is not served: %v", err)
		return t.Result
	}
	t.OperatorCommunities = slices.Clip(e.Route.Communities)
	for _, v := range e.VIPs() {
		v.Backends = slices.DeleteFunc(v.Backends, func(b model.Backend) bool {
			return !t.checkBackend(b.Addr.Addr(), addr)
		})
		t.VIPs = append(t.VIPs, v)
	}
	t.setFlowPolicy(t.elasticFlowPolicy(t.VIPs))
	return t.Result
}
