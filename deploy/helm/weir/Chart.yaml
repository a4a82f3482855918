apiVersion: v2
name: weir
description: A layer-4 load balancer on AF_XDP, for LoadBalancer Services on bare metal
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
