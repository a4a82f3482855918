//go:build ignore

/* The steering program asks one question of each packet: is it ours? A
 * redirected packet cannot go back to the kernel, so the answer is exact.
 */
#include "flow.h"

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <bpf/bpf_endian.h>

#define IP_FRAGMENT 0x3fff
#define NEIGHBOUR_SOLICITATION 135

/* A claim is a whole address or, with a protocol, one port of it. IPv4
 * addresses are in their IPv4-mapped form.
 */
struct claim {
	__u8 addr[16];
	__u8 port[2];
	__u8 protocol;
	__u8 unused;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 17);
	__type(key, struct claim);
	__type(value, __u8);
} claims SEC(".maps");

/* Each interface has a copy of the program with sockets of its own. */
struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, 1024);
	__type(key, __u32);
	__type(value, __u32);
} sockets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} no_socket SEC(".maps");

static __always_inline bool is_ours(struct xdp_md *ctx)
{
	struct ethhdr *eth = (void *)(long)ctx->data;
	void *end = (void *)(long)ctx->data_end;
	struct claim claim = {};
	struct tuple tuple = {};
	__u32 ports = 0; /* stays zero, and matches nothing, in a packet that is too short */
	__u8 protocol;

	if ((void *)(eth + 1) > end)
		return false;

	if (eth->h_proto == bpf_htons(ETH_P_IP)) {
		struct iphdr *ip = (void *)(eth + 1);
		if ((void *)(ip + 1) > end)
			return false;

		claim.addr[10] = claim.addr[11] = 0xff;
		__builtin_memcpy(&claim.addr[12], &ip->daddr, 4);
		tuple.addrs[0] = (__u64)ip->daddr << 32 | ip->saddr;
		protocol = ip->frag_off & bpf_htons(IP_FRAGMENT) ? 0 : ip->protocol;

		/* Without CAP_PERFMON, older kernels forbid a pointer at a variable offset. */
		if (ip->ihl != 5)
			bpf_xdp_load_bytes(ctx, sizeof(*eth) + ip->ihl * 4, &ports, sizeof(ports));
		else if ((void *)(ip + 1) + sizeof(ports) <= end)
			ports = *(__u32 *)(ip + 1);
	} else if (eth->h_proto == bpf_htons(ETH_P_IPV6)) {
		struct ipv6hdr *ip = (void *)(eth + 1);
		if ((void *)(ip + 1) > end)
			return false;

		__builtin_memcpy(claim.addr, &ip->daddr, 16);
		__builtin_memcpy(tuple.addrs, &ip->saddr, 32);
		tuple.meta = META_IPV6;
		protocol = ip->nexthdr;
		if ((void *)(ip + 1) + sizeof(ports) <= end)
			ports = *(__u32 *)(ip + 1);

		/* The control plane answers these, from a packet socket. */
		if (protocol == IPPROTO_ICMPV6 && (__u8)ports == NEIGHBOUR_SOLICITATION)
			return false;
	} else {
		return false;
	}

	if (bpf_map_lookup_elem(&claims, &claim))
		return true;
	if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP)
		return false;

	tuple.meta |= (__u64)protocol << 32 | ports;
	if (flow_is_reply(&tuple))
		return true;

	claim.protocol = protocol;
	claim.port[0] = ports >> 16;
	claim.port[1] = ports >> 24;
	return bpf_map_lookup_elem(&claims, &claim);
}

SEC("xdp")
int weir_steer(struct xdp_md *ctx)
{
	if (!is_ours(ctx))
		return XDP_PASS;

	/* Without a socket the packet is dropped: the kernel would answer it with a reset. */
	int verdict = bpf_redirect_map(&sockets, ctx->rx_queue_index, XDP_DROP);
	if (verdict == XDP_DROP) {
		__u32 zero = 0;
		__u64 *count = bpf_map_lookup_elem(&no_socket, &zero);
		if (count)
			++*count;
	}
	return verdict;
}
