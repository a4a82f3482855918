- name: nat keeps the pods' ports
  policy: {mode: nat, algorithm: leastConnections, maxConnections: 9, timeouts: {idle: 1h, halfClosed: 5s}}
  spec: &both {ports: [{name: t, port: 80, nodePort: 30080, protocol: TCP}, {name: u, port: 53, nodePort: 30053, protocol: UDP}]}
  slices: &slices
    - ports: [{name: t, port: 8080}, {name: u, port: 5353, protocol: UDP}]
      endpoints: [{addresses: [10.0.1.1], nodeName: one}]
- name: under nat the nodes tell clients apart, so affinity works
  policy: {mode: nat, backends: nodePorts}
  spec: {sessionAffinity: ClientIP, ports: [{name: t, port: 80, nodePort: 30080, protocol: TCP}]}
  nodes: &nodes {one: {v4: 192.0.2.21}}
  slices: *slices
- name: nat without node ports
  policy: {mode: nat, backends: nodePorts}
  spec: {ports: [{name: t, port: 80, protocol: TCP}]}
  slices: *slices
- name: a tunnel reaches a node in the other family
  policy: {mode: dsr-gre}
  spec: *both
  nodes: {one: {v6: "2001:db8::21"}, two: {v4: 192.0.2.22, v6: "2001:db8::22"}}
  slices: *slices
- name: source ranges would keep a probe from the VIP
  policy: {mode: dsr-ipip}
  spec: {loadBalancerSourceRanges: [198.51.100.0/24], ports: [{name: t, port: 80, nodePort: 30080, protocol: TCP}]}
  nodes: *nodes
  slices: *slices
- name: and without a node port, nothing is left to probe
  policy: {mode: dsr-ipip, healthCheck: {type: http}}
  spec: {loadBalancerSourceRanges: [198.51.100.0/24], ports: [{name: t, port: 80, protocol: TCP}]}
  nodes: *nodes
  slices: *slices
- name: a UDP port takes only its own probe on the VIP
  policy: {mode: dsr, healthCheck: {type: udp}}
  spec: *both
  nodes: *nodes
  slices: *slices
- name: and not the node's health port
  policy: {mode: dsr}
  spec: {externalTrafficPolicy: Local, healthCheckNodePort: 30900, ports: [{name: u, port: 53, protocol: UDP}]}
  nodes: *nodes
  slices: *slices
- name: ranges go to the pods of a port of their protocol
  policy: {portRanges: &ranges [{port: 1, portEnd: 100}, {port: 1, portEnd: 100, protocol: UDP}], rateLimit: {perSourcePacketsPerSecond: 1, burst: 2}}
  spec: *both
  slices: *slices
- name: or else of the first port
  policy: {portRanges: *ranges}
  spec: {ports: [{name: t, port: 80, protocol: TCP}]}
  slices:
    - {ports: [{name: t, port: 8080}], endpoints: [{addresses: [10.0.1.1]}]}
    - {ports: [{name: t, port: 8081}], endpoints: [{addresses: [10.0.1.1]}, {addresses: [10.0.1.2]}]}
- name: but not to nodes
  policy: {mode: dsr, portRanges: *ranges}
- name: and not on a shared address
  policy: {portRanges: *ranges}
  annotations: {rivora.zyvor.dev/shared-vip: key}
- name: a SYN proxy is for the TCP ports, and a source's limit for all
  policy: {synProxy: always, maxConnectionsPerSource: 5}
  spec: *both
  slices: *slices
- name: a SYN proxy without a TCP port
  policy: {synProxy: always}
  spec: {ports: [{name: u, port: 53, protocol: UDP}]}
  slices: *slices
- name: a SYN proxy where the chart's mode is dsr
  chartMode: dsr
  policy: {synProxy: always}
