/* Lookups in the flow table, for any hook: whether a packet is a reply, and where its flow takes it if
 * that needs no worker. The hash and the protocol for readers are those of fastpath/internal/flow.
 */
#pragma once

#include "deadline.h"
#include "parse.h"
#include "table.h"

static __always_inline __u64 hash_word(__u64 word, __u64 key)
{
	word += key;
	return (word >> 32) * (__u32)word;
}

static __always_inline __u64 flow_hash(const struct header *header, const struct tuple *t)
{
	__u64 h = hash_word(t->meta, header->key[4]) + hash_word(t->addrs[0], header->key[0]);

	if (is_ipv6(t))
		for (int i = 1; i < 4; i++)
			h += hash_word(t->addrs[i], header->key[i]);
	h = (h ^ h >> 32) * 0x9e3779b97f4a7c15ULL;
	h = (h ^ h >> 32) * 0x9e3779b97f4a7c15ULL;
	return h ^ h >> 32;
}

static __always_inline __u32 flow_tag(__u64 hash)
{
	return (__u32)hash >> TAG_SHIFT | 1;
}

/* flow_bucket returns t's bucket of the index, and sets its hash. */
static __always_inline const struct bucket *flow_bucket(const struct tuple *t, __u64 *hash)
{
	__u64 key = 0;
	const struct header *header = bpf_map_lookup_elem(&flow_header, &key);

	if (!header)
		return 0;
	*hash = flow_hash(header, t);
	key = (*hash >> 32) * header->slots >> 32;
	return bpf_map_lookup_elem(&flow_index, &key);
}

/* These loads are unordered on arm64. At worst, one packet of a flow that is ending goes the other way. */
static __always_inline bool slot_expects_reply(const struct slot *slot, const struct tuple *t)
{
	__u64 control = READ_ONCE(slot->control);

	if ((control & STATE_MASK) == STATE_NONE)
		return false;
	if (READ_ONCE(slot->head[SIDE_BACKEND].meta) != t->meta)
		return false;
	if (READ_ONCE(slot->head[SIDE_BACKEND].addrs) != t->addrs[0])
		return false;
	if (is_ipv6(t))
		for (int i = 1; i < 4; i++)
			if (READ_ONCE(slot->tail[SIDE_BACKEND][i - 1]) != t->addrs[i])
				return false;
	return READ_ONCE(slot->control) >> SEQUENCE_SHIFT == control >> SEQUENCE_SHIFT;
}

/* flow_is_reply reports whether t is the backend's side of a live NAT flow. */
static __always_inline bool flow_is_reply(const struct tuple *t)
{
	__u64 hash;
	__u64 key;
	const struct bucket *bucket = flow_bucket(t, &hash);

	if (!bucket)
		return false;
	__u32 tag = flow_tag(hash);
#pragma unroll
	for (int i = 0; i < BUCKET_ENTRIES; i++) {
		__u32 entry = READ_ONCE(bucket->entries[i]);
		if (entry >> TAG_SHIFT != tag || side_of(entry) != SIDE_BACKEND)
			continue;

		key = slot_of(entry);
		const struct slot *slot = bpf_map_lookup_elem(&flow_slots, &key);
		if (slot && slot_expects_reply(slot, t))
			return true;
	}
	return false;
}

/* The loader sets this for a processor that may reorder loads. */
volatile const bool weakly_ordered;

/* BPF has no fence, but an atomic exchange is one. */
static __always_inline void order_loads(void)
{
	if (weakly_ordered) {
		__u64 word = 0;

		__sync_lock_test_and_set(&word, 0);
	}
	barrier();
}

/* is_steady reports that a packet without SYN, FIN or RST cannot change its flow's state. */
static __always_inline bool is_steady(__u64 control, __u64 side)
{
	__u64 steady = 1 << STATE_ESTABLISHED | 1 << STATE_STREAMING | 1 << STATE_HALF_CLOSED;

	if (side == SIDE_BACKEND)
		steady |= 1 << STATE_ANSWERED;
	else if (translates(action_of(control)))
		steady |= 1 << STATE_UNANSWERED;
	return steady >> (control & STATE_MASK) & 1;
}

/* read_target returns a target's adjacency, or zero unless healths has the bit of its health. */
static __always_inline __u64 read_target(__u64 ref, __u64 healths)
{
	__u64 id = (__u32)ref;
	const struct target *target = bpf_map_lookup_elem(&flow_targets, &id);

	if (!target)
		return 0;
	/* In this order, the adjacency of the id's next generation is never taken for this one's. */
	__u64 adjacency = READ_ONCE(target->adjacency);
	order_loads();
	__u64 status = READ_ONCE(target->status);
	bool usable = status >> 32 == ref >> 32 && healths >> (status & HEALTH_MASK) & 1;
	return usable ? adjacency : 0;
}

/* read_tuples copies one side of a slot into p, and reports whether the given side is p's tuple. */
static __always_inline bool read_tuples(struct packet *p, const struct slot *slot, const int side)
{
	__u64 differs = READ_ONCE(slot->head[side].meta) ^ p->tuple.meta;

	differs |= READ_ONCE(slot->head[side].addrs) ^ p->tuple.addrs[0];
	p->other.meta = READ_ONCE(slot->head[!side].meta);
	p->other.addrs[0] = READ_ONCE(slot->head[!side].addrs);
	if ((p->tuple.meta | p->other.meta) & META_IPV6)
#pragma unroll
		for (int i = 1; i < 4; i++) {
			p->other.addrs[i] = READ_ONCE(slot->tail[!side][i - 1]);
			if (is_ipv6(&p->tuple))
				differs |= READ_ONCE(slot->tail[side][i - 1]) ^ p->tuple.addrs[i];
		}
	p->side = side;
	return !differs;
}

/* touch records the time of a flow's packet. It returns false if the deadline has passed. */
static __always_inline bool touch(struct slot *slot)
{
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

/* add_halves adds two pairs of sequence numbers, with no carry between them. */
static __always_inline __u64 add_halves(__u64 a, __u64 b)
{
	return ((a >> 32) + (b >> 32)) << 32 | (__u32)(a + b);
}

/* read_shift prepares p for a flow that began with a SYN cookie.
 * A worker shifts SACK blocks, and tells a client that its segment is too long.
 */
__noinline int read_shift(struct packet *p, __u64 n)
{
	const struct extension *extension = bpf_map_lookup_elem(&flow_extensions, &n);

	if (!p || !extension || p->tcp_len != TCP_LEN)
		return false;
	__u64 shift = READ_ONCE(extension->shift);
	if (p->side == SIDE_BACKEND) {
		p->renumbering = -shift << 32;
		p->rescale = shift >> 56;
		return true;
	}
	p->renumbering = (__u32)shift;
	p->rescale = (__u8)(shift >> 48);
	__u64 headers = TCP_LEN + (is_ipv6(&p->tuple) ? sizeof(struct ipv6hdr) : sizeof(struct iphdr));
	return p->length <= headers + (__u16)(shift >> 32);
}

#define REACH (1ULL << 20)
#define FAR_BITS (~((REACH - 1) << 32 | (REACH - 1)))

/* furthest returns the later of each of two pairs of numbers, or zero if either is out of reach. */
__noinline __u64 furthest(__u64 last, __u64 numbers)
{
	__u64 sent = (__u32)((numbers >> 32) - (last >> 32) + REACH);
	__u64 acked = (__u32)(numbers - last + REACH);

	if (sent >= 2 * REACH || acked >= 2 * REACH)
		return 0;
	sent = sent > REACH ? sent - REACH : 0;
	acked = acked > REACH ? acked - REACH : 0;
	return add_halves(last, sent << 32 | acked);
}

/* In the next two, the barrier keeps the compiler from choosing between two pointers. */
static __always_inline __u64 read_progress(const struct slot *slot, __u64 side)
{
	if (side != SIDE_BACKEND)
		return READ_ONCE(slot->progress[SIDE_CLIENT]);
	__u64 progress = READ_ONCE(slot->progress[SIDE_BACKEND]);
	barrier();
	return progress;
}

static __always_inline void write_progress(volatile struct slot *slot, __u64 side, __u64 progress)
{
	if (side != SIDE_BACKEND) {
		slot->progress[SIDE_CLIENT] = progress;
		return;
	}
	slot->progress[SIDE_BACKEND] = progress;
	barrier();
}

/* follow_numbers records a segment that is near its side's last. Any other is for a worker to judge. */
static __always_inline bool follow_numbers(const struct packet *p, struct slot *slot, __u64 control)
{
	__u64 last = read_progress(slot, p->side);
	__u64 numbers = p->numbers;

	if (control & STATUS_SHIFTED) /* the table has the numbers that the backend knows */
		numbers = add_halves(numbers, (__u32)p->renumbering);
	if ((numbers - last) & FAR_BITS) {
		numbers = furthest(last, numbers);
		if (!numbers)
			return false;
	}
	write_progress(slot, p->side, numbers);
	return true;
}

/* follow_entry completes p if an entry of the index leads to its flow, and that needs no worker. */
static __always_inline bool follow_entry(struct packet *p, __u64 entry)
{
	__u64 n = slot_of(entry);
	struct slot *slot = bpf_map_lookup_elem(&flow_slots, &n);

	if (!slot)
		return false;
	__u64 control = READ_ONCE(slot->control);
	order_loads();
	__u64 target = READ_ONCE(slot->target);
	__u64 back = READ_ONCE(slot->back);
	/* The side is a constant in each call, and so are the offsets. */
	bool matches = side_of(entry) == SIDE_BACKEND ? read_tuples(p, slot, SIDE_BACKEND)
						      : read_tuples(p, slot, SIDE_CLIENT);
	if (!matches)
		return false;
	if (control & (STATUS_SHIFTED | STATUS_WATCHED)) {
		if (control & STATUS_WATCHED || !read_shift(p, n))
			return false;
	}
	order_loads();
	if (READ_ONCE(slot->control) != control || !is_steady(control, p->side))
		return false;

	/* A backend that is down keeps its connections, but not its other flows. */
	const __u64 serving = 1 << HEALTH_UP | 1 << HEALTH_DRAINING;
	__u64 healths = p->tcp_len ? serving | 1 << HEALTH_DOWN : serving;
	__u64 adjacency = read_target(target, healths);
	if (!adjacency)
		return false;
	if (p->side == SIDE_BACKEND)
		adjacency = back & BACK_VIA_GATEWAY ? read_target(back & ~BACK_VIA_GATEWAY, serving) : back;
	else if (!(back & BACK_VIA_GATEWAY) && back != p->sender)
		return false; /* the client has moved, or the packet has come round again */

	if (p->tcp_len) {
		if (!follow_numbers(p, slot, control))
			return false;
	}
	p->control = control;
	p->target = (__u32)target;
	p->adjacency = adjacency;
	return touch(slot);
}

__noinline int follow_rare_entry(struct packet *p, __u64 entry)
{
	if (!p)
		return false;
	return follow_entry(p, entry);
}

/* find_flow completes p if it has a flow that needs no worker, and sets its hash. */
static __always_inline bool find_flow(struct packet *p, __u64 *hash)
{
	const struct bucket *bucket = flow_bucket(&p->tuple, hash);

	if (!bucket)
		return false;
	__u32 tag = flow_tag(*hash);
	/* Most entries sit in the first place that their hash probes. */
	__u32 entry = READ_ONCE(bucket->entries[*hash % BUCKET_ENTRIES]);
	if (entry >> TAG_SHIFT == tag) {
		if (follow_entry(p, entry))
			return true;
	}
#pragma unroll
	for (int i = 0; i < BUCKET_ENTRIES; i++) {
		entry = READ_ONCE(bucket->entries[i]);
		if (entry >> TAG_SHIFT != tag)
			continue;
		if (follow_rare_entry(p, entry))
			return true;
	}
	return false;
}
