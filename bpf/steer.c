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

static __always_inline bool is_ours(void *data, void *end)
{
	struct ethhdr *eth = data;
	struct claim claim = {};
	struct tuple tuple = {};
	__u8 protocol, *l4;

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
		l4 = (__u8 *)ip + ip->ihl * 4;
	} else if (eth->h_proto == bpf_htons(ETH_P_IPV6)) {
		struct ipv6hdr *ip = (void *)(eth + 1);
		if ((void *)(ip + 1) > end)
			return false;

		__builtin_memcpy(claim.addr, &ip->daddr, 16);
		__builtin_memcpy(tuple.addrs, &ip->saddr, 32);
		tuple.meta = META_IPV6;
		protocol = ip->nexthdr;
		l4 = (__u8 *)(ip + 1);

		/* The control plane answers these, from a packet socket. */
		if (protocol == IPPROTO_ICMPV6 && (void *)(l4 + 1) <= end && *l4 == NEIGHBOUR_SOLICITATION)
			return false;
	} else {
		return false;
	}

	if (bpf_map_lookup_elem(&claims, &claim))
		return true;
	if ((protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) || (void *)(l4 + 4) > end)
		return false;

	tuple.meta |= (__u64)protocol << 32 | *(__u32 *)l4;
	if (flow_is_reply(&tuple))
		return true;

	claim.protocol = protocol;
	__builtin_memcpy(claim.port, l4 + 2, 2);
	return bpf_map_lookup_elem(&claims, &claim);
}

SEC("xdp")
int weir_steer(struct xdp_md *ctx)
{
	if (!is_ours((void *)(long)ctx->data, (void *)(long)ctx->data_end))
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
