//go:build ignore

/* The steering program asks one question of each packet: is it ours? A
 * redirected packet cannot go back to the kernel, so the answer is exact.
 */
#include "express.h"

#define NEIGHBOUR_SOLICITATION 135
#define FRAGMENT_LIFETIME 2000000000ULL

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
	__uint(max_entries, 1 << 19);
	__type(key, struct claim);
	__type(value, __u8);
} claims SEC(".maps");

/* A passage is a prefix in one of several sets. That of the sources of egress gives each
 * the set of its destinations. Another holds the destinations that stay the kernel's.
 */
struct passage {
	__u32 bits;
	__u32 set;
	__u8 addr[16];
};

enum { SET_SOURCES, SET_EXCEPT };

struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 20);
	__type(key, struct passage);
	__type(value, __u32);
} passages SEC(".maps");

/* Each interface has a copy of the program with sockets of its own. */
struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, 1024);
	__type(key, __u32);
	__type(value, __u32);
} sockets SEC(".maps");

/* Under zero-copy the card receives every packet into a socket's frames, the host's too. So a
 * queue may give its socket only as many packets as the worker has allowed, and the frames that
 * are left keep ARP, VRRP and SSH alive however far behind the worker is.
 */
struct credit {
	__u64 enforced; /* written by the loader */
	__u64 allowed;  /* by the worker */
	__u64 offered;  /* by the program, as is the next */
	__u64 refused;
	__u64 unused[4]; /* so that each queue has its own cache line */
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1024);
	__type(key, __u32);
	__type(value, struct credit);
} credits SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} no_socket SEC(".maps");

/* Datagrams whose first fragment was ours by its ports, and when. The key has the id in place of those. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__type(key, struct tuple);
	__type(value, __u64);
} datagrams SEC(".maps");

static __always_inline bool is_claimed(const struct headers *h, bool by_port)
{
	const __u64 *addrs = h->tuple.addrs;
	__u64 claim[3] = {0, 0xffff0000 | addrs[0] >> 32 << 32, by_port ? h->protocol << 16 | h->word >> 16 : 0};

	if (h->tuple.meta & META_IPV6) {
		claim[0] = addrs[2];
		claim[1] = addrs[3];
	}
	return bpf_map_lookup_elem(&claims, claim);
}

/* Global, like read_headers. */
__noinline int has_our_ports(const struct headers *h)
{
	if (!h || (h->protocol != IPPROTO_TCP && h->protocol != IPPROTO_UDP))
		return false;

	struct tuple tuple = h->tuple;
	tuple.meta |= h->protocol << 32 | h->word;
	return flow_is_reply(&tuple) || is_claimed(h, true);
}

static __always_inline __u64 find_passage(__u64 set, const struct tuple *t, const int end)
{
	__u64 key[3] = {set << 32 | (32 + 128), 0, 0xffff0000 | (end ? t->addrs[0] >> 32 : t->addrs[0]) << 32};

	if (t->meta & META_IPV6) {
		key[1] = t->addrs[2 * end];
		key[2] = t->addrs[2 * end + 1];
	}
	__u32 *value = bpf_map_lookup_elem(&passages, key);
	return value ? *value : 0;
}

/* Global too. */
__noinline int is_egress(const struct headers *h)
{
	if (!h)
		return false;
	__u64 destinations = find_passage(SET_SOURCES, &h->tuple, 0);
	return destinations && find_passage(destinations, &h->tuple, 1) && !find_passage(SET_EXCEPT, &h->tuple, 1);
}

/* An ICMP error is ours if it is about a packet that a worker sent. */
static __always_inline bool quotes_ours(struct xdp_md *ctx, struct headers *h)
{
	h->l4 += 8;
	if (!read_headers(ctx, h))
		return false;
	reverse(h);
	if (is_egress(h))
		return true;
	if (h->protocol != IPPROTO_IPIP && h->protocol != IPPROTO_IPV6 && h->protocol != IPPROTO_GRE)
		return has_our_ports(h);
	if (h->protocol == IPPROTO_GRE)
		h->l4 += 4;
	return read_headers(ctx, h) && (is_claimed(h, false) || is_claimed(h, true));
}

/* A later fragment has no ports. It follows its first, unless it overtook that. */
static __always_inline bool is_our_fragment(const struct headers *h)
{
	struct tuple key = h->tuple;
	__u64 now = bpf_ktime_get_ns();

	key.meta |= h->id;
	if (h->part == LATER) {
		__u64 *since = bpf_map_lookup_elem(&datagrams, &key);
		return since && (__s64)(now - *since) < (__s64)FRAGMENT_LIFETIME;
	}
	if (!has_our_ports(h)) {
		bpf_map_delete_elem(&datagrams, &key);
		return false;
	}
	bpf_map_update_elem(&datagrams, &key, &now, BPF_ANY);
	return true;
}

static __always_inline bool is_unicast(struct xdp_md *ctx)
{
	__u8 *frame = (void *)(long)ctx->data;

	return (void *)(frame + 1) <= (void *)(long)ctx->data_end && !(*frame & 1);
}

static __always_inline bool is_ours(struct xdp_md *ctx)
{
	__u64 tagged, link = link_of(ctx, &tagged);
	struct headers h = {.l4 = ETH_HLEN + tagged};

	if (!link || !(read_usual(ctx, &h) || read_headers(ctx, &h)))
		return false;
	/* The control plane answers these, from a packet socket. */
	if (h.protocol == IPPROTO_ICMPV6 && (__u8)h.word == NEIGHBOUR_SOLICITATION)
		return false;
	if (is_claimed(&h, false))
		return true;
	if (h.part != WHOLE ? is_our_fragment(&h) : has_our_ports(&h))
		return true;
	if (is_egress(&h))
		return is_unicast(ctx);
	return h.part == WHOLE && is_error(&h) && quotes_ours(ctx, &h);
}

/* A zero-copy queue runs on one CPU at a time, so its counts need no atomic operation. */
static __always_inline bool take_credit(__u64 queue)
{
	struct credit *credit = bpf_map_lookup_elem(&credits, &queue);

	if (!credit || !credit->enforced)
		return true;
	if (credit->offered >= credit->allowed) {
		credit->refused++;
		return false;
	}
	credit->offered++;
	return true;
}

static __always_inline int steer(struct xdp_md *ctx)
{
	if (!is_ours(ctx))
		return XDP_PASS;

	/* Without a socket the packet is dropped: the kernel would answer it with a reset. */
	int verdict = bpf_redirect_map(&sockets, ctx->rx_queue_index, XDP_DROP);
	if (verdict == XDP_DROP) {
		if (is_past_deadline(bpf_ktime_get_coarse_ns()))
			return XDP_PASS;
		__u64 zero = 0;
		__u64 *count = bpf_map_lookup_elem(&no_socket, &zero);
		if (count)
			++*count;
		return XDP_DROP;
	}
	return take_credit(ctx->rx_queue_index) ? verdict : XDP_DROP;
}

SEC("xdp.frags")
int weir_steer(struct xdp_md *ctx)
{
	return steer(ctx);
}

/* Global too. */
__noinline int steer_the_rest(struct xdp_md *ctx)
{
	return steer(ctx);
}

SEC("xdp.frags")
int weir_express(struct xdp_md *ctx)
{
	int verdict = express(ctx);

	return verdict == XDP_PASS ? steer_the_rest(ctx) : verdict;
}
