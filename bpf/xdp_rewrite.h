/* The express lane's rewrite for XDP, where a VLAN tag is in the frame and checksums are finished.
 * Each function returns false only if the driver has left no headroom, or to satisfy the verifier.
 */
#pragma once

#include "checksum.h"
#include "flow.h"
#include "lane.h"
#include "parse.h"

#define INITIAL_TTL 64
#define ECN_MASK 3
#define FLOW_LABEL_MASK 0xfffff

/* renumber takes a segment to its receiver's sequence numbers and window scale. It returns the growth of their sum. */
static __always_inline __u64 renumber(const struct packet *p, void *tcp)
{
	__u64 *numbers = tcp + TCP_SEQUENCE;
	__u16 *window = tcp + TCP_WINDOW;
	__u64 next = bpf_cpu_to_be64(add_halves(bpf_be64_to_cpu(*numbers), p->renumbering));
	__u64 rescaled = (__u64)bpf_ntohs(*window) << (p->rescale & 31) >> 16;
	__u64 next_window = bpf_htons(rescaled > 0xffff ? 0xffff : rescaled);
	__u64 delta = halves(~*numbers) + halves(next) + (__u16)~*window + next_window;

	*numbers = next;
	*window = next_window;
	return delta;
}

/* translate_ports takes the growth of the addresses' sum. */
static __always_inline bool translate_ports(const struct packet *p, void *l4, void *end, __u64 delta)
{
	__u32 ports = p->other.meta;
	__u16 checksum = adjust(p->checksum, delta + (__u32)~p->tuple.meta + ports);

	if (l4 + UDP_LEN > end)
		return false;
	*(__u32 *)l4 = ports << 16 | ports >> 16;
	if (protocol_of(&p->tuple) == IPPROTO_UDP) {
		if (p->checksum) /* zero means that the sender used none */
			*(volatile __u16 *)(l4 + UDP_CHECKSUM) = checksum ?: 0xffff;
		barrier(); /* or the compiler joins this store with the one below, at a variable offset */
		return true;
	}
	if (protocol_of(&p->tuple) != IPPROTO_TCP || l4 + TCP_LEN > end)
		return false;
	if (p->control & STATUS_SHIFTED)
		checksum = adjust(checksum, renumber(p, l4));
	*(__u16 *)(l4 + TCP_CHECKSUM) = checksum;
	return true;
}

/* translate makes the packet one that its receiver answers with p->other, and counts a hop. */
static __always_inline bool translate(struct xdp_md *ctx, const struct packet *p)
{
	void *ip = frame_start(ctx) + ETH_HLEN;
	void *end = frame_end(ctx);
	struct iphdr *v4 = ip;
	struct ipv6hdr *v6 = ip;
	const __u64 *reply = p->other.addrs;
	__u64 delta = sum_addrs(&p->other) + (__u16)~fold(sum_addrs(&p->tuple));

	if (!is_ipv6(&p->tuple)) {
		if ((void *)(v4 + 1) > end)
			return false;
		v4->ttl--;
		v4->check = adjust(v4->check, delta + (__u16)~1);
		*(__u64 *)&v4->saddr = reply[0] << 32 | reply[0] >> 32;
		return translate_ports(p, v4 + 1, end, delta);
	}
	if ((void *)(v6 + 1) > end)
		return false;
	v6->hop_limit--;
#pragma unroll
	for (int i = 0; i < 4; i++)
		((__u64 *)&v6->saddr)[i] = reply[i ^ 2]; /* source and destination change places */
	return translate_ports(p, v6 + 1, end, delta);
}

/* The fields of a tunnel's headers that no tuple has. */
struct outer_fields {
	__u64 length;     /* of the outer IP packet */
	__u64 class;      /* DSCP and ECN */
	__u64 flags;      /* of IPv4, as on the wire */
	__u64 label;      /* of IPv6 */
	__u64 inner_type; /* the EtherType as on the wire, for GRE */
};

static __always_inline void write_outer_ipv6(struct ethhdr *eth, const struct tuple *t, const struct outer_fields *f)
{
	struct ipv6hdr *v6 = (void *)(eth + 1);

	eth->h_proto = bpf_htons(ETH_P_IPV6);
	*(__be32 *)v6 = bpf_htonl(6 << 28 | f->class << 20 | (f->label & FLOW_LABEL_MASK));
	v6->payload_len = bpf_htons(f->length - sizeof(*v6));
	v6->nexthdr = protocol_of(t);
	v6->hop_limit = INITIAL_TTL;
#pragma unroll
	for (int i = 0; i < 4; i++)
		((__u64 *)&v6->saddr)[i] = t->addrs[i];
	if (protocol_of(t) == IPPROTO_GRE)
		*(volatile __u32 *)(v6 + 1) = f->inner_type << 16;
	barrier(); /* or the compiler joins this store with IPv4's, at a variable offset */
}

/* The header is made of words, so that they can be summed without loading them again. */
static __always_inline void write_outer_ipv4(struct ethhdr *eth, const struct tuple *t, const struct outer_fields *f)
{
	struct iphdr *v4 = (void *)(eth + 1);
	__u64 id = (__u16)bpf_get_prandom_u32();
	__u64 second = INITIAL_TTL | protocol_of(t) << 8;
	__u64 first = IPV4_PLAIN | f->class << 8 | (__u64)bpf_htons(f->length) << 16 | id << 32 | f->flags << 48;

	eth->h_proto = bpf_htons(ETH_P_IP);
	*(__u64 *)v4 = first;
	*(__u32 *)&v4->ttl = second | (__u32)~fold(halves(first) + second + halves(t->addrs[0])) << 16;
	*(__u64 *)&v4->saddr = t->addrs[0];
	if (protocol_of(t) == IPPROTO_GRE)
		*(__u32 *)(v4 + 1) = f->inner_type << 16;
}

/* encapsulate puts the packet inside one with the tuple p->other. */
__noinline int encapsulate(struct xdp_md *ctx, const struct packet *p, __u64 label)
{
	struct ethhdr *eth = frame_start(ctx);
	__be16 *inner = (void *)(eth + 1); /* the first words of the IP header */

	if (!p || (void *)(inner + 4) > frame_end(ctx))
		return false;
	const struct tuple *outer = &p->other;
	struct outer_fields f = {
		.inner_type = type_before(inner),
		.class = bpf_ntohs(inner[0]),
		.flags = bpf_htons(IPV4_DONT_FRAGMENT),
		.label = label,
	};
	if (is_ipv6(&p->tuple))
		f.class >>= 4;
	else
		f.flags &= inner[3];
	/* Not every far end hands a congestion mark on, so none is invited (RFC 6040, 4.1). */
	f.class &= 0xff & ~ECN_MASK;
	f.length = p->length + overhead_of(outer);

	__u64 padding = bpf_xdp_get_buff_len(ctx) - ETH_HLEN - p->length;
	if (padding) {
		if (bpf_xdp_adjust_tail(ctx, -padding))
			return false;
	}
	if (bpf_xdp_adjust_head(ctx, -overhead_of(outer)))
		return false;
	eth = frame_start(ctx);
	if ((void *)(eth + 1) + sizeof(struct ipv6hdr) + GRE_LEN > frame_end(ctx))
		return false;
	if (is_ipv6(outer))
		write_outer_ipv6(eth, outer, &f);
	else
		write_outer_ipv4(eth, outer, &f);
	return true;
}

static __always_inline bool apply_action(struct xdp_md *ctx, const struct packet *p, __u64 hash)
{
	switch (action_of(p->control)) {
	case ACTION_DIRECT:
		return true;
	case ACTION_ENCAPSULATE:
		return encapsulate(ctx, p, hash >> 4);
	case ACTION_FULL_NAT:
	case ACTION_DNAT:
		return translate(ctx, p);
	}
	return false; /* can_forward has kept it out */
}

/* write_ethernet addresses an untagged frame, and gives it the link's VLAN tag. */
static __always_inline bool write_ethernet(struct xdp_md *ctx, const struct link *out, __u64 adjacency)
{
	__u64 vlan = out->vlan;

	if (vlan) {
		if (bpf_xdp_adjust_head(ctx, -VLAN_TAG_LEN))
			return false;
	}
	void *frame = frame_start(ctx);
	if (frame + ETH_HLEN + VLAN_TAG_LEN > frame_end(ctx))
		return false;
	*(__u64 *)frame = (adjacency & MAC_MASK) | out->mac << 48;
	*(__u32 *)(frame + 8) = out->mac >> 16;
	if (vlan)
		*(__be32 *)(frame + 2 * ETH_ALEN) = bpf_htonl(ETH_P_8021Q << 16 | vlan);
	return true;
}

/* rewrite makes the frame, which came with a VLAN tag of tag_len bytes, ready to leave on a link. */
static __always_inline bool rewrite(struct xdp_md *ctx, const struct packet *p, const struct link *out, __u64 tag_len,
				    __u64 hash)
{
	if (tag_len) {
		if (bpf_xdp_adjust_head(ctx, VLAN_TAG_LEN))
			return false;
	}
	if (!apply_action(ctx, p, hash))
		return false;
	return write_ethernet(ctx, out, p->adjacency);
}
