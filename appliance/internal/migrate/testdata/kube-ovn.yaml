{apiVersion: kubeovn.io/v1, kind: Subnet, metadata: {name: pods}, spec: {cidrBlock: 10.244.2.0/24}}
---
{apiVersion: kubeovn.io/v1, kind: IPPool, metadata: {name: spare}, spec: {subnet: outside, ips: [192.0.2.240..192.0.2.243, 192.0.2.248/31], namespaces: [default]}}
---
{apiVersion: kubeovn.io/v1, kind: Vip, metadata: {name: kept}, spec: {namespace: default, v4ip: 192.0.2.240}, status: {v6ip: "2001:db8:1::240"}}
---
apiVersion: kubeovn.io/v1
kind: VpcNatGateway
metadata: {name: gw}
spec:
  vpc: shop
  lanIp: 192.0.2.254
  selector: ["node-role/frontend: "]
  bgpSpeaker: {enabled: true, asn: 65001, remoteAsn: 65300, neighbors: [198.51.100.10], password: hunter2}
---
{apiVersion: kubeovn.io/v1, kind: IptablesEIP, metadata: {name: db}, spec: {natGwDp: gw, qosPolicy: slow}, status: {ip: 192.0.2.230}}
---
{apiVersion: kubeovn.io/v1, kind: IptablesFIPRule, metadata: {name: db}, spec: {eip: db, internalIP: 10.244.1.2}, status: {v4ip: 192.0.2.230}}
---
apiVersion: kubeovn.io/v1
kind: QoSPolicy
metadata: {name: slow}
spec:
  bindingType: EIP
  bandwidthLimitRules:
    - {name: in, direction: ingress, rateMax: "100", burstMax: "2", priority: 1}
    - {name: far, direction: egress, rateMax: "0.5", priority: 2, matchType: ip, matchValue: dst 203.0.113.0/24}
---
{apiVersion: kubeovn.io/v1, kind: IptablesEIP, metadata: {name: shared}, spec: {natGwDp: gw, v4ip: 192.0.2.231}}
---
{apiVersion: kubeovn.io/v1, kind: IptablesSnatRule, metadata: {name: out}, spec: {eip: shared, internalCIDR: 10.244.2.0/24}}
---
apiVersion: kubeovn.io/v1
kind: IptablesDnatRule
metadata: {name: one}
spec: {eip: shared, externalPort: "80", protocol: tcp, internalIP: 10.244.2.2, internalPort: "7000", type: share}
---
apiVersion: kubeovn.io/v1
kind: IptablesDnatRule
metadata: {name: two}
spec: {eip: shared, externalPort: "80", protocol: tcp, internalIP: 10.244.2.3, internalPort: "7000", type: share}
---
{apiVersion: kubeovn.io/v1, kind: OvnEip, metadata: {name: router}, spec: {type: lrp, v4Ip: 192.0.2.232}}
---
{apiVersion: kubeovn.io/v1, kind: OvnEip, metadata: {name: vm}, spec: {type: nat, v4Ip: 192.0.2.233}}
---
{apiVersion: kubeovn.io/v1, kind: OvnFip, metadata: {name: vm}, spec: {ovnEip: vm, ipName: vm.default}, status: {v4Ip: 10.244.3.2}}
---
{apiVersion: kubeovn.io/v1, kind: OvnEip, metadata: {name: web}, spec: {externalSubnet: outside}, status: {v4Ip: 192.0.2.234}}
---
{apiVersion: kubeovn.io/v1, kind: OvnDnatRule, metadata: {name: ssh}, spec: {ovnEip: web, v4Ip: 10.244.3.3, externalPort: "2222", internalPort: "22"}}
---
{apiVersion: kubeovn.io/v1, kind: OvnSnatRule, metadata: {name: web}, spec: {ovnEip: web, v4IpCidr: 10.244.3.0/24}}
---
apiVersion: kubeovn.io/v1
kind: RouterLBRule
metadata: {name: web}
spec: {ovnEip: web, namespace: default, selector: ["app: web"], sessionAffinity: ClientIP, ports: [{name: http, port: 80, targetPort: 8080, protocol: TCP}, {port: 9, protocol: SCTP}]}
---
{apiVersion: kubeovn.io/v1, kind: SwitchLBRule, metadata: {name: inner}, spec: {vip: 10.244.2.200, endpoints: [10.244.2.2], ports: [{port: 53, protocol: UDP}]}}
---
apiVersion: kubeovn.io/v1
kind: SecurityGroup
metadata: {name: office}
spec:
  allowSameGroupTraffic: true
  ingressRules:
    - {ipVersion: ipv4, protocol: tcp, priority: 20, remoteType: address, remoteAddress: 198.51.100.0/24, portRangeMin: 22, portRangeMax: 7000, policy: allow}
    - {ipVersion: ipv4, protocol: all, priority: 10, remoteType: address, remoteAddress: 198.51.100.66, policy: drop}
    - {ipVersion: ipv4, protocol: all, priority: 30, remoteType: securityGroup, remoteSecurityGroup: other, policy: allow}
  egressRules:
    - {ipVersion: ipv4, protocol: udp, priority: 1, remoteType: address, remoteAddress: 0.0.0.0/0, policy: allow}
---
{apiVersion: v1, kind: Pod, metadata: {name: db, annotations: {ovn.kubernetes.io/security_groups: office}}, status: {podIP: 10.244.1.2}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {job: batch}}, status: {podIP: 10.244.2.2}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web-2}, status: {podIP: 10.244.2.3}}
---
apiVersion: kubeovn.io/v1
kind: VpcEgressGateway
metadata: {name: batch, namespace: default}
spec:
  bgpConf: core
  replicas: 2
  externalIPs: [192.0.2.235, 192.0.2.236]
  selectors: [{namespaceSelector: {matchLabels: {team: data}}, podSelector: {matchLabels: {job: batch}}}]
  policies: [{snat: true, ipBlocks: [10.244.4.0/24]}, {subnets: [pods]}]
  bandwidth: {ingress: 200, egress: 1Gi}
  observability:
    conntrack:
      log:
        enabled: true
        events: [end]
        filters: {exclude: [{protocols: [udp], original: {destinationPorts: [{start: 53, end: 53}]}}, {natTypes: [dnat]}]}
---
{apiVersion: kubeovn.io/v1, kind: BgpConf, metadata: {name: core}, spec: {localASN: 65001, peerASN: 65400, neighbours: [198.51.100.11, 198.51.100.12], holdTime: 30s, ebgpMultiHop: true}}
