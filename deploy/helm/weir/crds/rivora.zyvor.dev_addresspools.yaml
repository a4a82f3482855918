---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: addresspools.rivora.zyvor.dev
spec:
  group: rivora.zyvor.dev
  names:
    categories:
    - weir
    kind: AddressPool
    listKind: AddressPoolList
    plural: addresspools
    singular: addresspool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.addresses
      name: Addresses
      type: string
    - jsonPath: .spec.autoAssign
      name: Auto
      type: boolean
    - jsonPath: .status.assignedIPs
      name: Assigned
      type: integer
    - jsonPath: .status.availableIPs
      name: Available
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Overlapping")].status
      name: Overlapping
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          An AddressPool is where the addresses of LoadBalancer Services come from.
          Editing or deleting one never takes an address from a Service.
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
            description: The addresses, and who may have them.
            properties:
              addresses:
                description: CIDRs, ranges (first-last) and single addresses, in either
                  family.
                items:
                  description: Addresses is a CIDR, a range such as 10.0.1.10-10.0.1.40,
                    or one address.
                  maxLength: 100
                  type: string
                  x-kubernetes-validations:
                  - message: must be a CIDR such as 10.0.0.0/24, a range such as 10.0.1.10-10.0.1.40,
                      or one address; write IPv4 as four numbers without leading zeros
                    rule: 'self.contains(''-'') ? isIP(self.split(''-'', 2)[0].trim())
                      && isIP(self.split(''-'', 2)[1].trim()) : isCIDR(self.trim())
                      || isIP(self.trim())'
                  - message: has bits set past its length; write the first address
                      of the range, as in 10.0.0.0/24
                    rule: '!isCIDR(self.trim()) || cidr(self.trim()).ip() in [cidr(self.trim()).masked().ip()]'
                maxItems: 1024
                minItems: 1
                type: array
              autoAssign:
                default: true
                description: |-
                  Whether Services that name no pool may use this one. A Service or its Namespace
                  names a pool with the annotation rivora.zyvor.dev/address-pool.
                type: boolean
              avoidBuggyIPs:
                description: Skips IPv4 addresses that end in .0 or .255, which some
                  old stacks mishandle.
                type: boolean
              bgp:
                description: How the routes of its addresses are announced. A policy
                  can add communities, and leave out more peers.
                properties:
                  communities:
                    description: Communities to add.
                    items:
                      maxLength: 64
                      type: string
                    maxItems: 64
                    type: array
                  enabled:
                    description: With false, no peer is sent them. The default is
                      true.
                    type: boolean
                  peers:
                    description: The only peers that are sent them. Unset means all.
                    items:
                      description: An IP is one IPv4 or IPv6 address.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: must be one address, and neither loopback, link-local
                          nor multicast, such as 10.0.1.1 or 2001:db8::1; write IPv4
                          as four numbers without leading zeros
                        rule: isIP(self.trim()) && ip(self.trim()).isGlobalUnicast()
                    maxItems: 256
                    type: array
                type: object
                x-kubernetes-validations:
                - message: 'communities and peers have no effect beside enabled: false'
                  rule: '!has(self.enabled) || self.enabled || !has(self.communities)
                    && !has(self.peers)'
              exclude:
                description: Addresses that are never given out, such as those of
                  machines that may be off, in the same forms.
                items:
                  description: Addresses is a CIDR, a range such as 10.0.1.10-10.0.1.40,
                    or one address.
                  maxLength: 100
                  type: string
                  x-kubernetes-validations:
                  - message: must be a CIDR such as 10.0.0.0/24, a range such as 10.0.1.10-10.0.1.40,
                      or one address; write IPv4 as four numbers without leading zeros
                    rule: 'self.contains(''-'') ? isIP(self.split(''-'', 2)[0].trim())
                      && isIP(self.split(''-'', 2)[1].trim()) : isCIDR(self.trim())
                      || isIP(self.trim())'
                  - message: has bits set past its length; write the first address
                      of the range, as in 10.0.0.0/24
                    rule: '!isCIDR(self.trim()) || cidr(self.trim()).ip() in [cidr(self.trim()).masked().ip()]'
                maxItems: 1024
                type: array
              keepalivedInstance:
                description: The KeepalivedInstance whose first group the pool's addresses
                  follow, in place of the built-in VRRP group.
                maxLength: 253
                type: string
              namespaceSelector:
                description: |-
                  The Namespaces whose Services may take an address, even by naming the pool or
                  pinning the address. Unset means all.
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
              protocol:
                description: |-
                  With layer2, ARP and NDP are answered for its addresses even in a subnet where the appliances have none,
                  as they always are for a pool that BGP does not announce. Other values have no effect.
                maxLength: 63
                type: string
            required:
            - addresses
            type: object
          status:
            description: How much of the pool is in use, and whether it is valid.
            properties:
              assignedIPs:
                description: How many addresses Services hold.
                format: int64
                type: integer
              availableIPs:
                description: How many addresses are free. It stops at 9007199254740991,
                  which every JSON reader can hold.
                format: int64
                type: integer
              conditions:
                description: The latest observations. Each that is amiss says what
                  to do.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              vrrp:
                description: The built-in VRRP group, whose master answers for the
                  addresses that are on the appliances' links.
                properties:
                  advertInterval:
                    description: The time between its adverts.
                    maxLength: 32
                    pattern: ^ *([0-9.]+ *([mM]?[sS]|[mM]|[hH]) *)+$
                    type: string
                  id:
                    description: Its id, which is zero if it is turned off.
                    format: int32
                    type: integer
                  snatAddresses:
                    description: 'The addresses that it has taken from the pool for
                      source NAT: one for each family that is on a link.'
                    items:
                      description: An Address is one of a group's, or of a peer's.
                        A rule for each, as IP has, would cost more than the API server
                        allows.
                      maxLength: 49
                      pattern: ^ *([0-9]{1,3}(\.[0-9]{1,3}){3}|[0-9a-fA-F]*:[0-9a-fA-F:]+)
                        *$
                      type: string
                    type: array
                required:
                - advertInterval
                - id
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
