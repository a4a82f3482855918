---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bgppeers.rivora.zyvor.dev
spec:
  group: rivora.zyvor.dev
  names:
    categories:
    - weir
    kind: BGPPeer
    listKind: BGPPeerList
    plural: bgppeers
    shortNames:
    - rbp
    singular: bgppeer
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.address
      name: Address
      type: string
    - jsonPath: .spec.asn
      name: ASN
      type: integer
    - jsonPath: .spec.bfd
      name: BFD
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          A BGPPeer is a BGP neighbour of the appliances. Each shows its session in its own
          Appliance. For one address, an appliance's file wins, and then the oldest object.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: The neighbour, and which appliances speak to it.
            properties:
              address:
                description: The neighbour's address.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be one address, and neither loopback, link-local nor
                    multicast, such as 10.0.1.1 or 2001:db8::1; write IPv4 as four
                    numbers without leading zeros
                  rule: isIP(self.trim()) && ip(self.trim()).isGlobalUnicast()
              asn:
                description: The neighbour's AS number.
                format: int64
                maximum: 4294967295
                minimum: 1
                type: integer
              bfd:
                description: Watches the session with BFD, if the neighbour is on
                  the link.
                type: boolean
              bfdTimers:
                description: The timers of BFD. A failure is noticed at the pace of
                  the slower side.
                properties:
                  multiplier:
                    description: How many of our packets may be missed. The default
                      is 3.
                    format: int32
                    maximum: 255
                    minimum: 2
                    type: integer
                  receiveInterval:
                    description: The least time between the neighbour's packets. The
                      default is 100ms.
                    maxLength: 32
                    pattern: ^ *([0-9.]+ *([mM]?[sS]|[mM]|[hH]) *)+$
                    type: string
                  transmitInterval:
                    description: The time between our packets, from 10ms to 1m. The
                      default is 100ms.
                    maxLength: 32
                    pattern: ^ *([0-9.]+ *([mM]?[sS]|[mM]|[hH]) *)+$
                    type: string
                type: object
              gracefulRestart:
                description: Asks the neighbour to keep our routes while an appliance
                  restarts.
                properties:
                  enabled:
                    description: Whether it is offered.
                    type: boolean
                  restartTime:
                    default: 120
                    description: For how many seconds the routes are kept.
                    format: int32
                    maximum: 4095
                    minimum: 1
                    type: integer
                type: object
              holdTime:
                description: How long a silent session lasts, in whole seconds from
                  3s. The default is 90s.
                maxLength: 32
                pattern: ^ *([0-9.]+ *([mM]?[sS]|[mM]|[hH]) *)+$
                type: string
              import:
                description: The ranges within which the neighbour's routes are used
                  to reach backends. Unset means none.
                items:
                  description: A CIDR is a range of addresses.
                  maxLength: 64
                  type: string
                  x-kubernetes-validations:
                  - message: must be a range that starts at its first address, such
                      as 10.244.0.0/16
                    rule: isCIDR(self.trim()) && cidr(self.trim()).ip() in [cidr(self.trim()).masked().ip()]
                maxItems: 1024
                type: array
              keepaliveTime:
                description: The time between keepalives, up to half the hold time.
                  The default is a third of it.
                maxLength: 32
                pattern: ^ *([0-9.]+ *([mM]?[sS]|[mM]|[hH]) *)+$
                type: string
              localASN:
                description: The AS number to show to this neighbour. The default
                  is bgp.asn in the appliance's file.
                format: int64
                maximum: 4294967295
                minimum: 1
                type: integer
              multihop:
                description: The TTL for an external neighbour that is not on the
                  link. It is refused within our own AS.
                format: int32
                maximum: 255
                minimum: 2
                type: integer
              nodeSelector:
                description: The appliances that speak to the neighbour, by their
                  labels or their Node's. Unset means all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              passwordSecretRef:
                description: The TCP MD5 password, in a Secret in Weir's own namespace.
                properties:
                  key:
                    default: password
                    description: The key within it.
                    maxLength: 253
                    type: string
                  name:
                    description: The name of the Secret.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              prepend:
                description: Adds our AS to the path so many more times, so that the
                  neighbour prefers other routes.
                format: int32
                maximum: 16
                minimum: 0
                type: integer
              sourceAddress:
                description: The appliance's address to connect from, which is then
                  also the next hop in its family.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be one address, and neither loopback, link-local nor
                    multicast, such as 10.0.1.1 or 2001:db8::1; write IPv4 as four
                    numbers without leading zeros
                  rule: isIP(self.trim()) && ip(self.trim()).isGlobalUnicast()
            required:
            - address
            - asn
            type: object
            x-kubernetes-validations:
            - message: 'bfdTimers has no effect without bfd: true'
              rule: '!has(self.bfdTimers) || has(self.bfd) && self.bfd'
            - message: multihop is for external peers, and this one is in our own
                AS; remove it
              rule: '!has(self.localASN) || self.localASN != self.asn || !has(self.multihop)'
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
