package metrics

import "github.com/weir-lb/weir/appliance/internal/admin"

var (
	flowRecords     = counter("flow_log_records", "Lines of the flow log that were written.")
	flowRecordsLost = counter("flow_log_lost", "Records of flows that were not.", "reason")
	nameResolved    = gauge("firewall_name_resolved", "Whether the last lookup of a DNS name succeeded.", "name")
)

func (s scrape) gateway(a admin.Status) {
	put(s, flowRecords, a.FlowRecords)
	put(s, flowRecordsLost, a.FlowLog.RateLimited, "rate_limit")
	put(s, flowRecordsLost, a.FlowLog.Overflowed, "slow_reader")
	put(s, flowRecordsLost, a.FlowRecordsUnwritten, "write_error")
	for _, n := range a.Names {
		put(s, nameResolved, flag(n.Error == ""), n.Name)
	}
}
