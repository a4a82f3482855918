/* The express lane does to a packet what a worker would, if that is only to
 * rewrite it as its flow says. It decides nothing: at the least doubt, it leaves
 * the packet as it came. A test in fastpath holds the two to the same bytes.
 *
 * The limits named in headers.h shape this too. Every offset into a packet is a constant.
 */
#pragma once

#include "deadline.h"
#include "headers.h"

#define MAX_LINKS 16
#define MAX_PORTS 8

#define TCP_FLAGS 13
#define TCP_CHECKSUM 16
#define UDP_CHECKSUM 6
#define FIN_SYN_RST 0x07

/* A link is an interface, in the order by which hops count them. */
struct link {
	__u64 mac;
	__u32 mtu;
	__u32 tunnel_mtu;
	__u32 vlan;
	__u32 active; /* how many ports it has */
	__u32 watched; /* a capture wants the flows with the two below, of which zero matches all */
	__u32 watched_port;
	__u64 watched_addr[2];
	struct port {
		__u32 ifindex;
		__u16 returns; /* XDP_TX works on it */
		__u16 accepts; /* so does a redirect to it */
	} ports[MAX_PORTS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_LINKS);
	__type(key, __u32);
	__type(value, struct link);
} express_links SEC(".maps");

/* By target, and then again for each further shard. CPUs share the shards in turn. */
struct traffic {
	__u64 packets[2], bytes[2]; /* by side */
};

MAPPED_ARRAY(express_traffic, struct traffic);

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} express_carried SEC(".maps");

/* The loader sets these. */
volatile const __u32 traffic_targets;
volatile const __u32 traffic_shard_mask;
volatile const bool may_be_unfinished; /* checksums, on this port */
volatile const bool weakly_ordered;    /* the processor's loads */

/* A ride is a packet, and where its flow takes it. */
struct ride {
	struct tuple tuple;
	__u64 length; /* of the IP packet */
	__u64 hops;
	__u64 checksum; /* of TCP or UDP */
	__u64 sender;   /* as a hop */

	struct tuple other;
	__u64 control;
	__u64 side;
	__u64 target;
	__u64 hop;
};

static __always_inline void order_loads(void)
{
	__u64 word = 0;

	if (weakly_ordered)
		__sync_lock_test_and_set(&word, 0);
	barrier();
}

static __always_inline __u64 halves(__u64 word)
{
	__u64 high = word >> 32;

	barrier_var(high); /* or the compiler multiplies */
	return high + (__u32)word;
}

static __always_inline __u16 fold(__u64 sum)
{
	sum = halves(halves(sum));
	sum = (sum >> 16) + (__u16)sum;
	return (sum >> 16) + sum;
}

static __always_inline __u64 sum_addrs(const struct tuple *t)
{
	if (!(t->meta & META_IPV6))
		return halves(t->addrs[0]);
	return halves(t->addrs[0]) + halves(t->addrs[1]) + halves(t->addrs[2]) + halves(t->addrs[3]);
}

static __always_inline __u8 protocol_of(const struct tuple *t)
{
	return t->meta >> 32;
}

static __always_inline __u64 read_mac(const void *p)
{
	return *(const __u32 *)p | (__u64) * (const __u16 *)(p + 4) << 32;
}

static __always_inline bool read_transport(struct ride *r, const __u8 *l4, const void *end, __u64 protocol, __u64 length)
{
	if ((void *)l4 + 8 > end || length < 8)
		return false;
	r->tuple.meta |= protocol << 32 | *(const __u32 *)l4;
	if (protocol == IPPROTO_UDP) {
		r->checksum = READ_ONCE(*(const __u16 *)(l4 + UDP_CHECKSUM));
		barrier();
	} else if (protocol == IPPROTO_TCP && (void *)l4 + 20 <= end) {
		__u64 header = (l4[12] >> 4) * 4;
		if (header < 20 || header > length || l4[TCP_FLAGS] & FIN_SYN_RST)
			return false;
		r->checksum = READ_ONCE(*(const __u16 *)(l4 + TCP_CHECKSUM));
	} else {
		return false;
	}
	return !may_be_unfinished || r->checksum != fold(sum_addrs(&r->tuple) + (protocol << 8) + bpf_htons(length));
}

/* read_ride takes whole TCP and UDP packets with a plain IP header. */
static __always_inline bool read_ride(struct xdp_md *ctx, struct ride *r, const int offset)
{
	void *ip = (void *)(long)ctx->data + offset, *end = (void *)(long)ctx->data_end;
	struct iphdr *v4 = ip;
	struct ipv6hdr *v6 = ip;

	if ((void *)(v4 + 1) > end)
		return false;
	__be16 type = ((__be16 *)ip)[-1];
	if (type == bpf_htons(ETH_P_IP)) {
		if (*(__u8 *)v4 != 0x45 || v4->frag_off & bpf_htons(0x3fff))
			return false;
		r->tuple.addrs[0] = *(__u64 *)&v4->saddr;
		r->length = bpf_ntohs(v4->tot_len);
		r->hops = v4->ttl;
		return r->length >= sizeof(*v4) && read_transport(r, (void *)(v4 + 1), end, v4->protocol, r->length - sizeof(*v4));
	}
	if (type != bpf_htons(ETH_P_IPV6) || (void *)(v6 + 1) > end || v6->version != 6)
		return false;
#pragma unroll
	for (int i = 0; i < 4; i++)
		r->tuple.addrs[i] = ((__u64 *)&v6->saddr)[i];
	r->tuple.meta = META_IPV6;
	r->length = bpf_ntohs(v6->payload_len) + sizeof(*v6);
	r->hops = v6->hop_limit;
	return read_transport(r, (void *)(v6 + 1), end, v6->nexthdr, r->length - sizeof(*v6));
}

__noinline int read_tagged_ride(struct xdp_md *ctx, struct ride *r)
{
	return r && read_ride(ctx, r, ETH_HLEN + TAG_LEN);
}

/* is_steady reports that a packet without SYN, FIN or RST cannot move its flow on. */
static __always_inline bool is_steady(__u64 control, __u64 side)
{
	__u64 steady = 1 << STATE_ESTABLISHED | 1 << STATE_STREAMING | 1 << STATE_HALF_CLOSED;

	if (side == SIDE_BACKEND)
		steady |= 1 << STATE_ANSWERED;
	else if (control & KIND_NAT)
		steady |= 1 << STATE_UNANSWERED;
	return steady >> (control & STATE_MASK) & 1;
}

/* read_target returns the hop, or zero unless the target has a health that the mask has a bit for.
 * None has one for a target whose packets a worker must attend to.
 */
static __always_inline __u64 read_target(__u64 ref, __u64 healths)
{
	__u64 id = (__u32)ref;
	const struct target *target = bpf_map_lookup_elem(&flow_targets, &id);
	if (!target)
		return 0;
	__u64 hop = READ_ONCE(target->hop);
	order_loads();
	__u64 status = READ_ONCE(target->status);
	return status >> 32 == ref >> 32 && healths >> (status & 7) & 1 ? hop : 0;
}

/* read_tuples compares one side of a slot, and copies the other. */
static __always_inline bool read_tuples(struct ride *r, const struct slot *slot, const int side)
{
	__u64 differs = (READ_ONCE(slot->head[side].meta) ^ r->tuple.meta) | (READ_ONCE(slot->head[side].addrs) ^ r->tuple.addrs[0]);

	r->other.meta = READ_ONCE(slot->head[!side].meta);
	r->other.addrs[0] = READ_ONCE(slot->head[!side].addrs);
	if ((r->tuple.meta | r->other.meta) & META_IPV6)
#pragma unroll
		for (int i = 1; i < 4; i++) {
			r->other.addrs[i] = READ_ONCE(slot->tail[!side][i - 1]);
			if (r->tuple.meta & META_IPV6)
				differs |= READ_ONCE(slot->tail[side][i - 1]) ^ r->tuple.addrs[i];
		}
	r->side = side;
	return !differs;
}

/* board completes r if an entry of the index leads to its flow, and that needs no worker. */
static __always_inline bool board(struct ride *r, __u64 entry)
{
	__u64 n = (entry & ((1 << TAG_SHIFT) - 1)) >> 1;
	struct slot *slot = bpf_map_lookup_elem(&flow_slots, &n);
	if (!slot)
		return false;

	__u64 control = READ_ONCE(slot->control);
	order_loads();
	__u64 target = READ_ONCE(slot->target), back = READ_ONCE(slot->back);
	if (!(entry & SIDE_BACKEND ? read_tuples(r, slot, SIDE_BACKEND) : read_tuples(r, slot, SIDE_CLIENT)))
		return false;
	order_loads();
	if (READ_ONCE(slot->control) != control || !is_steady(control, r->side))
		return false;

	__u64 serving = 1 << HEALTH_UP | 1 << HEALTH_DRAINING;
	__u64 hop = read_target(target, protocol_of(&r->tuple) == IPPROTO_TCP ? serving | 1 << HEALTH_DOWN : serving);
	if (!hop)
		return false;
	if (r->side == SIDE_BACKEND)
		hop = back & BACK_VIA_GATEWAY ? read_target(back & ~BACK_VIA_GATEWAY, serving) : back;
	else if (!(back & BACK_VIA_GATEWAY) && back != r->sender)
		return false; /* the client has moved, or the packet has come round again */
	r->control = control;
	r->target = (__u32)target;
	r->hop = hop;

	__u64 now = bpf_ktime_get_coarse_ns(); /* which may be just behind a worker's */
	__u32 tick = now >> TICK_SHIFT;
	if ((__s32)(tick - READ_ONCE(slot->seen)) <= 0)
		return true;
	/* Only a flow's first packet in a tick asks. A refusal leaves the time alone, so that the next asks too. */
	if (is_past_deadline(now))
		return false;
	slot->seen = tick;
	return true;
}

/* Global, so that it is verified only once. */
__noinline int board_rarely(struct ride *r, __u64 entry)
{
	return r && board(r, entry);
}

static __always_inline bool find_flow(struct ride *r, __u64 *hash)
{
	const struct bucket *bucket = flow_bucket(&r->tuple, hash);
	if (!bucket)
		return false;
	__u32 tag = flow_tag(*hash), entry = READ_ONCE(bucket->entries[*hash % BUCKET_ENTRIES]);
	if (entry >> TAG_SHIFT == tag && board(r, entry))
		return true; /* as for most */
#pragma unroll
	for (int i = 0; i < BUCKET_ENTRIES; i++) {
		entry = READ_ONCE(bucket->entries[i]);
		if (entry >> TAG_SHIFT == tag && board_rarely(r, entry))
			return true;
	}
	return false;
}

static __always_inline __u16 adjust(__u16 checksum, __u64 delta)
{
	return ~fold(delta + (__u16)~checksum);
}

static __always_inline bool translate_ports(const struct ride *r, void *l4, void *end, __u64 delta)
{
	__u32 ports = r->other.meta;
	__u16 checksum = adjust(r->checksum, delta + (__u32)~r->tuple.meta + ports);

	if (l4 + 8 > end)
		return false;
	*(__u32 *)l4 = ports << 16 | ports >> 16;
	if (protocol_of(&r->tuple) == IPPROTO_UDP) {
		if (r->checksum) /* zero means that the sender used none */
			*(volatile __u16 *)(l4 + UDP_CHECKSUM) = checksum ?: 0xffff;
		barrier();
		return true;
	}
	if (l4 + 20 > end)
		return false;
	*(__u16 *)(l4 + TCP_CHECKSUM) = checksum;
	return true;
}

static __always_inline bool translate(struct xdp_md *ctx, const struct ride *r)
{
	void *ip = (void *)(long)ctx->data + ETH_HLEN, *end = (void *)(long)ctx->data_end;
	struct iphdr *v4 = ip;
	struct ipv6hdr *v6 = ip;
	const __u64 *to = r->other.addrs;
	__u64 delta = sum_addrs(&r->other) + (__u16)~fold(sum_addrs(&r->tuple));

	if (!(r->tuple.meta & META_IPV6)) {
		if ((void *)(v4 + 1) > end)
			return false;
		v4->ttl--;
		v4->check = adjust(v4->check, delta + (__u16)~1);
		*(__u64 *)&v4->saddr = to[0] << 32 | to[0] >> 32;
		return translate_ports(r, v4 + 1, end, delta);
	}
	if ((void *)(v6 + 1) > end)
		return false;
	v6->hop_limit--;
#pragma unroll
	for (int i = 0; i < 4; i++)
		((__u64 *)&v6->saddr)[i] = to[i ^ 2];
	return translate_ports(r, v6 + 1, end, delta);
}

static __always_inline __u64 overhead_of(const struct tuple *outer)
{
	return (outer->meta & META_IPV6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr)) + (protocol_of(outer) == IPPROTO_GRE ? 4 : 0);
}

__noinline int encapsulate(struct xdp_md *ctx, const struct ride *r, __u64 label)
{
	__be16 *words = (void *)(long)ctx->data; /* the EtherType is the seventh */
	if (!r || (void *)(words + 11) > (void *)(long)ctx->data_end)
		return false;
	const struct tuple *outer = &r->other;
	__u64 inner = words[6], flags = bpf_htons(0x4000), class = bpf_ntohs(words[7]);
	if (r->tuple.meta & META_IPV6)
		class >>= 4;
	else
		flags &= words[10];
	class &= 0xfc; /* without ECN */

	__u64 length = r->length + overhead_of(outer), padding = bpf_xdp_get_buff_len(ctx) - ETH_HLEN - r->length;
	if ((padding && bpf_xdp_adjust_tail(ctx, -padding)) || bpf_xdp_adjust_head(ctx, -overhead_of(outer)))
		return false;
	struct ethhdr *eth = (void *)(long)ctx->data;
	if ((void *)(eth + 1) + sizeof(struct ipv6hdr) + 4 > (void *)(long)ctx->data_end)
		return false;

	if (outer->meta & META_IPV6) {
		struct ipv6hdr *v6 = (void *)(eth + 1);
		eth->h_proto = bpf_htons(ETH_P_IPV6);
		*(__be32 *)v6 = bpf_htonl(6 << 28 | class << 20 | (label & 0xfffff));
		v6->payload_len = bpf_htons(length - sizeof(*v6));
		v6->nexthdr = protocol_of(outer);
		v6->hop_limit = 64;
#pragma unroll
		for (int i = 0; i < 4; i++)
			((__u64 *)&v6->saddr)[i] = outer->addrs[i];
		if (protocol_of(outer) == IPPROTO_GRE)
			*(volatile __u32 *)(v6 + 1) = inner << 16;
		barrier();
		return true;
	}
	struct iphdr *v4 = (void *)(eth + 1);
	__u64 id = (__u16)bpf_get_prandom_u32(), rest = 64 | protocol_of(outer) << 8;
	__u64 first = 0x45 | class << 8 | (__u64)bpf_htons(length) << 16 | id << 32 | flags << 48;
	eth->h_proto = bpf_htons(ETH_P_IP);
	*(__u64 *)v4 = first;
	*(__u32 *)&v4->ttl = rest | (__u32)~fold(halves(first) + rest + halves(outer->addrs[0])) << 16;
	*(__u64 *)&v4->saddr = outer->addrs[0];
	if (protocol_of(outer) == IPPROTO_GRE)
		*(__u32 *)(v4 + 1) = inner << 16;
	return true;
}

static __always_inline bool address(struct xdp_md *ctx, const struct link *out, __u64 hop)
{
	__u64 vlan = out->vlan;
	if (vlan && bpf_xdp_adjust_head(ctx, -TAG_LEN))
		return false;
	void *frame = (void *)(long)ctx->data;
	if (frame + ETH_HLEN + TAG_LEN > (void *)(long)ctx->data_end)
		return false;
	*(__u64 *)frame = (hop & MAC_MASK) | out->mac << 48;
	*(__u32 *)(frame + 8) = out->mac >> 16;
	if (vlan)
		*(__be32 *)(frame + 12) = bpf_htonl(ETH_P_8021Q << 16 | vlan);
	return true;
}

static __always_inline void count_ride(const struct ride *r)
{
	__u64 zero = 0, n = (bpf_get_smp_processor_id() & traffic_shard_mask) * traffic_targets + r->target;
	struct traffic *traffic = bpf_map_lookup_elem(&express_traffic, &n);
	__u64 *carried = bpf_map_lookup_elem(&express_carried, &zero);

	if (!traffic || !carried)
		return;
	++*carried;
	if (r->side == SIDE_BACKEND) {
		__sync_fetch_and_add(&traffic->packets[SIDE_BACKEND], 1);
		__sync_fetch_and_add(&traffic->bytes[SIDE_BACKEND], r->length);
		barrier();
	} else {
		__sync_fetch_and_add(&traffic->packets[SIDE_CLIENT], 1);
		__sync_fetch_and_add(&traffic->bytes[SIDE_CLIENT], r->length);
	}
}

/* A bond's port that stands by is not listed. */
static __always_inline bool has_port(const struct link *link, __u32 ifindex)
{
#pragma unroll
	for (int i = 0; i < MAX_PORTS; i++)
		if (link->ports[i].ifindex == ifindex)
			return true;
	return false;
}

static __always_inline bool has_addr(const struct tuple *t, __u64 head, __u64 tail)
{
	if (!(t->meta & META_IPV6))
		return (__u32)t->addrs[0] == head || t->addrs[0] >> 32 == head;
	return (t->addrs[0] == head && t->addrs[1] == tail) || (t->addrs[2] == head && t->addrs[3] == tail);
}

static __always_inline bool has_port_number(const struct tuple *t, __u64 port)
{
	return (__u16)t->meta == port || (__u32)t->meta >> 16 == port;
}

/* Global, so that its branches are verified only once. */
__noinline int is_watched(const struct ride *r, __u64 head, __u64 tail, __u64 port)
{
	return r && (!(head | tail) || has_addr(&r->tuple, head, tail) || has_addr(&r->other, head, tail)) &&
	       (!port || has_port_number(&r->tuple, port) || has_port_number(&r->other, port));
}

/* express returns XDP_PASS, and has changed nothing, unless it carries the packet. */
static __always_inline int express(struct xdp_md *ctx)
{
	struct ride r = {};
	__u64 hash, tagged, number = link_of(ctx, &tagged) - 1;
	const struct link *in = bpf_map_lookup_elem(&express_links, &number);
	void *frame = (void *)(long)ctx->data;

	if (!in || frame + ETH_HLEN > (void *)(long)ctx->data_end || read_mac(frame) != in->mac)
		return XDP_PASS;
	r.sender = (number + 1) << LINK_SHIFT | read_mac(frame + ETH_ALEN);
	if (!(tagged ? read_tagged_ride(ctx, &r) : read_ride(ctx, &r, ETH_HLEN)) || !find_flow(&r, &hash))
		return XDP_PASS;
	if (in->watched && is_watched(&r, in->watched_addr[0], in->watched_addr[1], in->watched_port))
		return XDP_PASS;

	number = (r.hop >> LINK_SHIFT) - 1;
	const struct link *out = bpf_map_lookup_elem(&express_links, &number);
	if (!out || !has_port(in, ctx->ingress_ifindex) || ETH_HLEN + tagged + r.length > bpf_xdp_get_buff_len(ctx))
		return XDP_PASS;
	if (r.control & KIND_TUNNELLED ? r.length + overhead_of(&r.other) > out->tunnel_mtu : r.length > out->mtu)
		return XDP_PASS;
	__u64 choice = (__u64)(__u32)(hash << 12) * out->active >> 32;
	barrier_var(choice);
	const struct port *port = &out->ports[choice % MAX_PORTS];
	__u64 ifindex = port->ifindex, returning = ifindex == ctx->ingress_ifindex;
	if (!((returning && port->returns) || (!returning && port->accepts)) || (r.control & KIND_NAT && r.hops <= 1))
		return XDP_PASS;

	/* From here on, only a driver without headroom could make it fail. */
	if ((tagged && bpf_xdp_adjust_head(ctx, TAG_LEN)) || (r.control & KIND_NAT && !translate(ctx, &r)) ||
	    (r.control & KIND_TUNNELLED && !encapsulate(ctx, &r, hash >> 4)) || !address(ctx, out, r.hop))
		return XDP_ABORTED;
	count_ride(&r);
	return returning ? XDP_TX : bpf_redirect(ifindex, 0);
}
