- name: no slices
- name: each family takes its own slices, and each port its own name and protocol
  spec:
    ipFamilies: [IPv6, IPv4]
    ports: [{name: dns, port: 53, protocol: UDP}, {name: web, port: 80, protocol: TCP}, {name: sig, port: 99, protocol: SCTP}]
  slices:
    - {ports: [{name: dns, port: 5353, protocol: UDP}, {name: web, port: 8080}], endpoints: [{addresses: [10.0.0.1]}]}
    - {ports: [{name: dns, port: 5353}, {name: web, port: 8081}], endpoints: [{addresses: [10.0.0.2, 10.0.0.3]}]}
    - {addressType: IPv6, ports: [{name: web, port: 8080}], endpoints: [{addresses: ["fd00::1"]}]}
    - {addressType: FQDN, endpoints: [{addresses: [example.org]}]}
- name: conditions, and an endpoint that is in two slices
  slices:
    - endpoints:
        - {addresses: [10.0.0.1], conditions: {ready: false}}
        - {addresses: [10.0.0.2], conditions: {ready: false, serving: true, terminating: true}}
        - {addresses: [10.0.0.3], conditions: {ready: false, serving: false, terminating: true}}
        - {addresses: [10.0.0.4], conditions: {terminating: true}}
        - {addresses: [10.0.0.5], conditions: {ready: false}}
    - endpoints: [{addresses: [10.0.0.5], conditions: {ready: true}}]
- name: weights follow the node
  policy: {weights: {default: 2, nodes: {big: 4}}, rateLimit: {perSourcePacketsPerSecond: 5, burst: 9}}
  slices: [{endpoints: [{addresses: [10.0.0.1], nodeName: big}, {addresses: [10.0.0.2], nodeName: small}, {addresses: [10.0.0.3]}]}]
- name: the exclusion label
  nodes: {out: {excluded: true}}
  slices: [{endpoints: [{addresses: [10.0.0.1], nodeName: out}, {addresses: [10.0.0.2], nodeName: in}]}]
- name: the exclusion label on the only pod's node
  nodes: {out: {excluded: true}}
  slices: [{endpoints: [{addresses: [10.0.0.1], nodeName: out}]}]
- name: affinity, and no probes
  noProbes: true
  spec: {sessionAffinity: ClientIP, sessionAffinityConfig: {clientIP: {timeoutSeconds: 90}}}
- name: a probe without a port is for the TCP ports
  spec: {ports: [{name: a, port: 53, protocol: TCP}, {name: b, port: 53, protocol: UDP}]}
  policy: {healthCheck: {type: http, interval: 7s}}
- name: a udp probe is for the UDP ports
  spec: {ports: [{name: a, port: 53, protocol: TCP}, {name: b, port: 53, protocol: UDP}]}
  policy: {healthCheck: {type: udp, send: "0x70696e67", expect: pong}}
- name: a grpc probe
  policy: {healthCheck: {type: gRPC, service: shop.Cart}}
