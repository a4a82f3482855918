apiVersion: v1
kind: List
items:
  - apiVersion: metallb.io/v1beta1
    kind: IPAddressPool
    metadata: {name: metallb-lan, namespace: metallb-system}
    spec: {addresses: [192.0.2.200-192.0.2.209], autoAssign: true, avoidBuggyIPs: false}
  - apiVersion: metallb.io/v1beta1
    kind: IPAddressPool
    metadata: {name: routed, namespace: metallb-system, labels: {zone: public}}
    spec:
      addresses: [203.0.113.0/28, "2001:db8:ff::/120"]
      avoidBuggyIPs: true
      serviceAllocation:
        priority: 50
        namespaces: [default]
        serviceSelectors: [{matchLabels: {public: "yes"}}]
  - apiVersion: metallb.io/v1beta1
    kind: IPAddressPool
    metadata: {name: unannounced, namespace: metallb-system}
    spec: {addresses: [10.9.0.0/24]}
---
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata: {name: metallb-lan, namespace: metallb-system}
spec: {ipAddressPools: [metallb-lan], interfaces: [eth0]}
---
apiVersion: metallb.io/v1beta1
kind: BGPAdvertisement
metadata: {name: public, namespace: metallb-system}
spec:
  ipAddressPoolSelectors: [{matchLabels: {zone: public}}]
  aggregationLength: 32
  aggregationLengthV6: 120
  localPref: 200
  communities: [local, "large:65001:1:2"]
  peers: [tor]
---
apiVersion: metallb.io/v1beta1
kind: Community
metadata: {name: names, namespace: metallb-system}
spec: {communities: [{name: local, value: "65001:7"}]}
---
apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata: {name: tor, namespace: metallb-system}
spec: {myASN: 65001, peerASN: 65000, peerAddress: 192.0.2.1, peerPort: 179, holdTime: 1m30s, keepaliveTime: 0s}
---
apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata: {name: spine, namespace: metallb-system}
spec:
  myASN: 65001
  peerASN: 65100
  peerAddress: 198.51.100.9
  password: hunter2
  bfdProfile: fast
  ebgpMultiHop: true
  enableGracefulRestart: true
  nodeSelectors: [{matchLabels: {rack: a}}, {matchExpressions: [{key: rack, operator: In, values: [b, c]}]}]
---
apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata: {name: red, namespace: metallb-system}
spec: {myASN: 65001, peerASN: 65200, peerAddress: 10.8.0.1, vrf: red}
---
apiVersion: metallb.io/v1beta1
kind: BFDProfile
metadata: {name: fast, namespace: metallb-system}
spec: {receiveInterval: 50, detectMultiplier: 4, echoMode: true}
---
apiVersion: v1
kind: Service
metadata:
  name: dns-tcp
  namespace: default
  resourceVersion: "77"
  annotations: {metallb.universe.tf/allow-shared-ip: dns, metallb.io/ip-allocated-from-pool: metallb-lan}
spec: {type: LoadBalancer, ports: [{name: tcp, port: 80}]}
status: {loadBalancer: {ingress: [{ip: 192.0.2.205}]}}
---
apiVersion: v1
kind: Service
metadata:
  name: dns-udp
  namespace: default
  annotations: {metallb.io/allow-shared-ip: dns, metallb.io/loadBalancerIPs: 192.0.2.205}
spec: {type: LoadBalancer, ports: [{name: udp, port: 80, protocol: UDP}]}
---
apiVersion: v1
kind: Service
metadata: {name: public, namespace: default, labels: {public: "yes"}}
spec: {type: LoadBalancer, ports: [{name: tcp, port: 80}]}
