/* IP headers of either family, read as fastpath/internal/packet reads them.
 * Most are copied out: without CAP_PERFMON, older kernels forbid a
 * pointer at a variable offset. They also forbid a narrow store over an
 * earlier one on the stack, so whatever lies there is made of whole words.
 */
#pragma once

#include "flow.h"

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <bpf/bpf_endian.h>

#define MAX_EXTENSIONS 6
#define TAG_LEN 4

enum part { WHOLE, FIRST, LATER };

struct headers {
	struct tuple tuple; /* without its ports and protocol */
	__u64 l4;           /* the offset of what follows */
	__u64 word;         /* its first four bytes, or zero */
	__u64 id;           /* of a fragment */
	__u64 protocol;
	__u64 part;
};

/* Weir's interfaces on this port, counted from one, by VLAN id. Zero stands for no tag. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, __u8);
} vlans SEC(".maps");

/* link_of returns the one that an IP packet came on, or zero, and sets the length of its tag. */
static __always_inline __u64 link_of(struct xdp_md *ctx, __u64 *tagged)
{
	__be16 *words = (void *)(long)ctx->data; /* the EtherType is the seventh, and a tag may follow */
	__u64 vlan = 0;

	*tagged = 0;
	if ((void *)(words + 9) > (void *)(long)ctx->data_end)
		return 0;
	__be16 type = words[6];
	if (type == bpf_htons(ETH_P_8021Q)) {
		vlan = bpf_ntohs(words[7]) & 0xfff;
		type = words[8];
		*tagged = TAG_LEN;
	}
	if (type != bpf_htons(ETH_P_IP) && type != bpf_htons(ETH_P_IPV6))
		return 0;
	__u8 *link = bpf_map_lookup_elem(&vlans, &vlan);
	return link ? *link : 0;
}

static __always_inline void skip_extensions(struct xdp_md *ctx, struct headers *h)
{
#pragma unroll
	for (int i = 0; i < MAX_EXTENSIONS; i++) {
		struct {
			__u8 next, length;
			__be16 field;
			__u32 id;
		} e = {};

		if (h->protocol != IPPROTO_HOPOPTS && h->protocol != IPPROTO_ROUTING && h->protocol != IPPROTO_FRAGMENT && h->protocol != IPPROTO_DSTOPTS)
			return;
		if (h->part == LATER || bpf_xdp_load_bytes(ctx, h->l4, &e, sizeof(e)))
			return;
		if (h->protocol == IPPROTO_FRAGMENT) {
			h->part = e.field & bpf_htons(0xfff8) ? LATER : e.field & bpf_htons(1) ? FIRST : WHOLE;
			h->id = e.id;
			e.length = 0;
		}
		h->protocol = e.next;
		h->l4 += 8 + e.length * 8;
	}
}

/* read_headers reads the packet that begins at h->l4. It is a global function, so that it is verified only once. */
__noinline int read_headers(struct xdp_md *ctx, struct headers *h)
{
	union {
		struct iphdr v4;
		struct ipv6hdr v6;
	} ip = {.v6 = {}};

	if (!h || bpf_xdp_load_bytes(ctx, h->l4, &ip.v4, sizeof(ip.v4)))
		return false;
	if (ip.v4.version == 4) {
		h->tuple = (struct tuple){.addrs = {(__u64)ip.v4.daddr << 32 | ip.v4.saddr}};
		h->part = ip.v4.frag_off & bpf_htons(0x1fff) ? LATER : ip.v4.frag_off & bpf_htons(0x2000) ? FIRST : WHOLE;
		h->id = (__u32)ip.v4.protocol << 16 | ip.v4.id;
		h->protocol = ip.v4.protocol;
		h->l4 += ip.v4.ihl * 4;
	} else if (ip.v4.version == 6 && !bpf_xdp_load_bytes(ctx, h->l4, &ip.v6, sizeof(ip.v6))) {
		__builtin_memcpy(h->tuple.addrs, &ip.v6.saddr, 32);
		h->tuple.meta = META_IPV6;
		h->part = WHOLE;
		h->protocol = ip.v6.nexthdr;
		h->l4 += sizeof(ip.v6);
		skip_extensions(ctx, h);
	} else {
		return false;
	}
	h->word = 0;
	if (h->part != LATER)
		bpf_xdp_load_bytes(ctx, h->l4, &h->word, 4); /* which leaves zeros if it fails */
	return true;
}

/* read_usual spares whole TCP and UDP packets, with no tag and a plain IP header, the copies. It needs h to be zero, and leaves h->l4 alone. */
static __always_inline bool read_usual(struct xdp_md *ctx, struct headers *h)
{
	struct ethhdr *eth = (void *)(long)ctx->data;
	struct iphdr *v4 = (void *)(eth + 1);
	struct ipv6hdr *v6 = (void *)(eth + 1);
	void *end = (void *)(long)ctx->data_end;

	if ((void *)(v4 + 1) + 4 > end)
		return false;
	if (eth->h_proto == bpf_htons(ETH_P_IP) && *(__u8 *)v4 == 0x45 && !(v4->frag_off & bpf_htons(0x3fff))) {
		h->tuple.addrs[0] = (__u64)v4->daddr << 32 | v4->saddr;
		h->protocol = v4->protocol;
		h->word = *(__u32 *)(v4 + 1);
		barrier(); /* or the compiler joins these loads with those below, at a variable offset */
	} else if (eth->h_proto == bpf_htons(ETH_P_IPV6) && (void *)(v6 + 1) + 4 <= end && v6->version == 6) {
#pragma unroll
		for (int i = 0; i < 4; i++)
			h->tuple.addrs[i] = ((__u64 *)&v6->saddr)[i];
		h->tuple.meta = META_IPV6;
		h->protocol = v6->nexthdr;
		h->word = *(__u32 *)(v6 + 1);
	}
	return h->protocol == IPPROTO_TCP || h->protocol == IPPROTO_UDP;
}

/* reverse makes h that of an answer. */
static __always_inline void reverse(struct headers *h)
{
	__u64 *addrs = h->tuple.addrs, first = addrs[0], second = addrs[1];

	h->word = (__u32)(h->word << 16) | h->word >> 16;
	if (!(h->tuple.meta & META_IPV6)) {
		addrs[0] = first << 32 | first >> 32;
		return;
	}
	addrs[0] = addrs[2];
	addrs[1] = addrs[3];
	addrs[2] = first;
	addrs[3] = second;
}

static __always_inline bool is_error(const struct headers *h)
{
	__u8 type = h->word;

	if (h->tuple.meta & META_IPV6)
		return h->protocol == IPPROTO_ICMPV6 && type >= 1 && type <= 4;
	return h->protocol == IPPROTO_ICMP && (type == 3 || type == 11 || type == 12);
}
