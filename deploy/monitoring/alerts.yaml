# WeirDown expects "weir" in the name of the job. Appliances of one job must not use one VRRP id for different groups.
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: up{job=~".*weir.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
          command: systemctl status weir
      - alert: WeirNotReady
        expr: weir_ready == 0 unless weir_drained == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready for traffic."
          command: weir status
      - alert: WeirDrained
        expr: weir_drained == 1
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is still drained."
          command: weir undrain
      - alert: WeirReloadFailed
        expr: weir_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused its file, and would not start with it."
          command: weir status
      - alert: WeirVIPHasNoBackend
        expr: weir_vip_healthy_backends == 0 and weir_vip_backends > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.vip }}/{{ $labels.protocol }} has no healthy backend on {{ $labels.instance }}."
          command: weir backends
      # Refusals can begin at 7/8 of the table, so this must stay below that.
      - alert: WeirFlowTableNearlyFull
        expr: weir_flows / weir_flows_limit > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The flow table of {{ $labels.instance }} is {{ $value | humanizePercentage }} full; raise maxFlows."
          command: weir top
      - alert: WeirFlowTableFull
        expr: sum without (worker) (increase(weir_drops_total{reason="table_full"}[5m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses new flows, since its flow table is full; raise maxFlows, or set maxConnectionsPerSource."
          command: weir status
      - alert: WeirSourcePortsExhausted
        expr: increase(weir_vip_drops_total{reason="no_source_port"}[5m]) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.vip }}/{{ $labels.protocol }} refuses new flows on {{ $labels.instance }} for want of source ports; add backends or source NAT addresses."
          command: weir status
      # With synProxy: always, a flood shows only in cookies that do not come back.
      - alert: WeirSYNFlood
        expr: max without (mode) (weir_vip_syn_proxy_active{mode="auto"}) == 1 or rate(weir_vip_syn_cookies_sent_total[5m]) - rate(weir_vip_syn_cookies_accepted_total[5m]) > 100
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.vip }}/{{ $labels.protocol }} is under a SYN flood on {{ $labels.instance }}, which the SYN proxy answers."
          command: weir status
      - alert: WeirDropsFlows
        expr: sum without (worker) (rate(weir_drops_total{reason=~"no_next_hop|tx_full"}[5m])) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} drops packets for {{ $labels.reason }}."
          command: weir capture --drops
      - alert: WeirWorkersFallBehind
        expr: sum without (queue, kind) (rate(weir_ring_errors_total{kind=~"rx_dropped|rx_ring_full"}[5m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loses packets on {{ $labels.interface }} before a worker reads them."
          command: weir top
      - alert: WeirBGPSessionDown
        expr: weir_bgp_session_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no session with {{ $labels.peer }}."
          command: weir peers
      - alert: WeirVRRPHasNoSingleMaster
        expr: sum by (job, group, origin) (weir_vrrp_master) != 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "VRRP group {{ $labels.group }} has {{ $value }} masters."
          command: weir status
      - alert: WeirVRRPFlaps
        expr: increase(weir_vrrp_takeovers_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps taking over VRRP group {{ $labels.group }}."
          command: journalctl -u weir -g VRRP
      - alert: WeirFlowSyncBehind
        expr: weir_flow_sync_current == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lacks the flows of {{ $labels.peer }}, so a failover would lose connections."
          command: weir status
      - alert: WeirClusterNotFollowed
        expr: weir_kubernetes_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves an old model of its cluster."
          command: weir doctor
      - alert: WeirServicesNotServed
        expr: weir_kubernetes_problems > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} leaves out parts of Services."
          command: weir status
