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
        description: A BGPPeer is a BGP neighbour of the appliances. This version
          has no BGP speaker, so it is only stored.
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
                - message: must be one address, such as 10.0.1.1 or 2001:db8::1; write
                    IPv4 as four numbers without leading zeros
                  rule: isIP(self.trim())
              asn:
                description: The neighbour's AS number.
                format: int64
                maximum: 4294967295
                minimum: 1
                type: integer
              bfd:
                description: Watches the session with BFD.
                type: boolean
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
              multihop:
                description: The TTL for an external neighbour that is not on the
                  link.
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
            required:
            - address
            - asn
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
