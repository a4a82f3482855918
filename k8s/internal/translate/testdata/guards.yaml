- name: backends that only the appliance could reach
  spec: {externalIPs: [192.0.2.50]}
  slices: [{endpoints: [{addresses: [127.0.0.1]}, {addresses: [169.254.0.9]}, {addresses: [224.0.0.1]}, {addresses: ["::ffff:10.0.0.9"]}, {addresses: [x]}, {addresses: [10.0.0.1]}]}]
- name: backendCIDRs
  backendCIDRs: [10.0.0.0/24]
  slices: [{endpoints: [{addresses: [10.0.0.1]}, {addresses: [10.0.1.1]}]}]
- name: an address from no pool
  ingress: 192.0.2.1
- name: an address that has outlasted its pool
  ingress: 192.0.2.1
  served: [192.0.2.1]
- name: another class
  spec: {loadBalancerClass: example.org/other}
- name: source ranges in one family close the other
  spec: {ipFamilies: [IPv4, IPv6], loadBalancerSourceRanges: [" 198.51.100.7/24 "]}
- name: source ranges in the annotation
  annotations: {service.beta.kubernetes.io/load-balancer-source-ranges: "198.51.100.0/24, 203.0.113.0/24"}
- name: a source range that cannot be read opens nothing
  spec: {loadBalancerSourceRanges: [010.0.0.0/8]}
