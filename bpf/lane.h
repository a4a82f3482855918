/* The express lane does to a packet what a worker would, if that is only to rewrite it as its flow
 * says. It decides nothing: at the least doubt, it leaves the packet as it came. A test in fastpath
 * holds the two to the same bytes. Here are the lane's links and counters, for any hook.
 */
#pragma once

#include "parse.h"
#include "table.h"

#define MAX_LINKS 16
#define MAX_PORTS 8

/* A link is an interface, in the order by which adjacencies count them. */
struct link {
	__u64 mac;
	__u32 mtu;
	__u32 tunnel_mtu;
	__u32 vlan;
	__u32 active;  /* how many ports it has */
	__u32 watched; /* a capture wants the flows with the two below, of which zero matches all */
	__u32 watched_port;
	__u64 watched_addr[2];
	struct port {
		__u32 ifindex;
		__u16 returns; /* it can send what it has received */
		__u16 accepts; /* it can send what another has received */
	} ports[MAX_PORTS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_LINKS);
	__type(key, __u32);
	__type(value, struct link);
} express_links SEC(".maps");

/* find_link takes a number that is counted from one, and returns null if no link has it. */
static __always_inline const struct link *find_link(__u64 number)
{
	__u64 key = number - 1;

	return bpf_map_lookup_elem(&express_links, &key);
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

/* choose_port spreads flows over a link's ports as the workers do. */
static __always_inline const struct port *choose_port(const struct link *link, __u64 hash)
{
	__u64 choice = (__u64)(__u32)(hash << 12) * link->active >> 32;

	barrier_var(choice); /* so that the verifier sees the bound below */
	return &link->ports[choice % MAX_PORTS];
}

/* overhead_of returns how much longer a tunnel makes a packet. */
static __always_inline __u64 overhead_of(const struct tuple *outer)
{
	__u64 ip = is_ipv6(outer) ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);

	return ip + (protocol_of(outer) == IPPROTO_GRE ? GRE_LEN : 0);
}

/* can_forward is false for a packet that would draw an ICMP error or be fragmented, and for an unknown action. */
static __always_inline bool can_forward(const struct packet *p, const struct link *out)
{
	switch (action_of(p->control)) {
	case ACTION_DIRECT:
		return p->length <= out->mtu;
	case ACTION_ENCAPSULATE:
		return p->length + overhead_of(&p->other) <= out->tunnel_mtu;
	case ACTION_FULL_NAT:
	case ACTION_DNAT:
		return p->length <= out->mtu && p->ttl > 1;
	}
	return false;
}

static __always_inline bool has_addr(const struct tuple *t, __u64 head, __u64 tail)
{
	if (!is_ipv6(t))
		return (__u32)t->addrs[0] == head || t->addrs[0] >> 32 == head;
	return (t->addrs[0] == head && t->addrs[1] == tail) || (t->addrs[2] == head && t->addrs[3] == tail);
}

static __always_inline bool has_port_number(const struct tuple *t, __u64 port)
{
	return (__u16)t->meta == port || (__u32)t->meta >> 16 == port;
}

/* is_watched reports whether p's flow has the address and the port, at any of its ends. Zero matches all. */
__noinline int is_watched(const struct packet *p, __u64 head, __u64 tail, __u64 port)
{
	if (!p)
		return false;
	if ((head | tail) && !has_addr(&p->tuple, head, tail) && !has_addr(&p->other, head, tail))
		return false;
	return !port || has_port_number(&p->tuple, port) || has_port_number(&p->other, port);
}

/* The counters are by target, and then again for each further shard. CPUs share the shards in turn. */
struct traffic {
	__u64 packets[2]; /* by side */
	__u64 bytes[2];
};

MAPPED_ARRAY(express_traffic, struct traffic);

/* The loader sets these. */
volatile const __u32 traffic_targets;
volatile const __u32 traffic_shard_mask;

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} express_carried SEC(".maps");

static __always_inline void count_packet(const struct packet *p)
{
	__u64 zero = 0;
	__u64 n = (bpf_get_smp_processor_id() & traffic_shard_mask) * traffic_targets + p->target;
	struct traffic *traffic = bpf_map_lookup_elem(&express_traffic, &n);
	__u64 *carried = bpf_map_lookup_elem(&express_carried, &zero);

	if (!traffic || !carried)
		return;
	++*carried;
	if (p->side == SIDE_BACKEND) {
		__sync_fetch_and_add(&traffic->packets[SIDE_BACKEND], 1);
		__sync_fetch_and_add(&traffic->bytes[SIDE_BACKEND], p->length);
		barrier(); /* or the compiler joins the two branches, at a variable offset */
	} else {
		__sync_fetch_and_add(&traffic->packets[SIDE_CLIENT], 1);
		__sync_fetch_and_add(&traffic->bytes[SIDE_CLIENT], p->length);
	}
}
