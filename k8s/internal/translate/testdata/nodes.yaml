- name: under Cluster, every node
  policy: {backends: nodePorts, weights: {nodes: {two: 3}}}
  nodes: &nodes
    one: {v4: 192.0.2.21}
    two: {v4: 192.0.2.22}
    out: {v4: 192.0.2.23, excluded: true}
    down: {v4: 192.0.2.24, notReady: true}
    only6: {v6: "2001:db8::25"}
  slices: &slices
    - endpoints:
        - {addresses: [10.0.1.1], nodeName: one}
        - {addresses: [10.0.1.2], nodeName: one}
        - {addresses: [10.0.1.3], nodeName: one, conditions: {ready: false}}
        - {addresses: [10.0.2.1], nodeName: two}
        - {addresses: [10.0.4.1], nodeName: down}
- name: under Local, nodes weigh as their ready endpoints
  spec: &local {externalTrafficPolicy: Local, healthCheckNodePort: 30900}
  policy: {backends: nodePorts}
  nodes: *nodes
  slices: *slices
- name: heavy nodes are scaled together
  spec: *local
  policy: {backends: nodePorts, weights: {default: 1000}}
  nodes: *nodes
  slices: *slices
- name: a new pod, a terminating one, and one on an unknown node
  spec: *local
  policy: {mode: dsr}
  nodes: *nodes
  slices:
    - endpoints:
        - {addresses: [10.0.1.1], nodeName: one, conditions: {ready: false}}
        - {addresses: [10.0.2.1], nodeName: two, conditions: {ready: false, terminating: true}}
        - {addresses: [10.0.9.1], nodeName: gone}
- name: when no node is ready, all are used
  policy: {mode: dsr}
  nodes: {down: {v4: 192.0.2.24, notReady: true}}
  slices: *slices
- name: no endpoints, no nodes
  policy: {backends: nodePorts}
  nodes: *nodes
- name: without node ports, the pods
  spec: {ports: [{port: 80, protocol: TCP}]}
  policy: {backends: nodePorts}
  slices: [{endpoints: [{addresses: [10.0.1.1]}]}]
- name: dsr needs no node port to probe
  spec: {ports: [{port: 80, protocol: TCP}]}
  policy: {mode: dsr, healthCheck: {type: http}}
- name: a probe of the pods' port goes to its node port, and affinity is of little use
  spec: {sessionAffinity: ClientIP, ports: [{port: 80, targetPort: 8080, nodePort: 30080, protocol: TCP}]}
  policy: {backends: nodePorts, healthCheck: {type: http, port: 8080}}
