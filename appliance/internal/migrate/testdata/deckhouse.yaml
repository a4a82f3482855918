apiVersion: deckhouse.io/v1alpha1
kind: KeepalivedInstance
metadata: {name: front}
spec:
  nodeSelector: {node-role/frontend: ""}
  tolerations: [{key: dedicated, operator: Equal, value: frontend, effect: NoExecute, tolerationSeconds: 30}]
  vrrpInstances:
    - id: 1
      interface: {detectionStrategy: DefaultRoute}
      preempt: false
      virtualIPAddresses:
        - address: 192.0.2.220/32
        - address: 192.0.2.221/32
          interface: {detectionStrategy: NetworkAddress, networkAddress: 192.0.2.0/24}
