apiVersion: ako.vmware.com/v1beta1
kind: AviInfraSetting
metadata: {name: dmz}
spec:
  seGroup: {name: compact}
  network:
    vipNetworks: [{networkName: dmz, cidr: 192.0.2.0/24}]
    enableRhi: false
---
apiVersion: ako.vmware.com/v1alpha2
kind: L4Rule
metadata: {name: tuned, namespace: default}
spec:
  loadBalancerIP: 192.0.2.210
  performanceLimits: {maxConcurrentConnections: 105, maxThroughput: 100}
  analyticsPolicy: {fullClientLogs: {enabled: true, duration: 0, throttle: 30}}
  backendProperties:
    - {port: 80, protocol: TCP, lbAlgorithm: LB_ALGORITHM_ROUND_ROBIN, healthMonitorRefs: [custom]}
    - {port: 80, protocol: UDP, enabled: false}
---
apiVersion: ako.vmware.com/v1alpha2
kind: L4Rule
metadata: {name: guarded, namespace: default}
spec: {networkSecurityPolicyRef: office-only}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
  namespace: default
  annotations: {ako.vmware.com/l4rule: tuned, aviinfrasetting.ako.vmware.com/name: dmz}
spec:
  type: LoadBalancer
  ports: [{name: tcp, port: 80}, {name: udp, port: 80, protocol: UDP}]
---
apiVersion: v1
kind: Service
metadata:
  name: admin
  namespace: default
  annotations: {ako.vmware.com/l4rule: guarded, ako.vmware.com/controller-cluster-uuid: cluster-1}
spec: {type: LoadBalancer, ports: [{name: tcp, port: 80}]}
status: {loadBalancer: {ingress: [{ip: 192.0.2.211}]}}
