/* The flow table as XDP reads it. Only Go writes it, but for the time of a flow's
 * last packet. The layout, the hash and the protocol for readers are those of
 * fastpath/internal/flow, and a test holds the two languages to the same answers.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <bpf/bpf_helpers.h>

#define BUCKET_ENTRIES 16
#define TAG_SHIFT 25
#define SIDE_CLIENT 0
#define SIDE_BACKEND 1
#define STATE_MASK 0x0f
#define KIND_TUNNELLED 0x20
#define KIND_NAT 0x80
#define SEQUENCE_SHIFT 40
#define TICK_SHIFT 24
#define LINK_SHIFT 48
#define MAC_MASK ((1ULL << LINK_SHIFT) - 1)
#define BACK_VIA_GATEWAY (1ULL << 63)
#define META_IPV6 (1ULL << 40)

#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))

enum { STATE_ESTABLISHED = 1, STATE_STREAMING = 2, STATE_HALF_CLOSED = 5, STATE_ANSWERED = 7, STATE_UNANSWERED = 10 };
enum { HEALTH_DOWN = 1, HEALTH_UP, HEALTH_DRAINING };

struct header {
	__u32 version;
	__u32 slots;
	__u64 key[5];
	__u64 unused[2];
};

struct bucket {
	__u32 entries[BUCKET_ENTRIES];
};

struct slot {
	__u64 control;
	__u64 target;
	__u64 back;
	__u32 seen;
	__u32 claimed;
	struct {
		__u64 addrs;
		__u64 meta;
	} head[2];
	__u64 tail[2][3];
	__u32 entry[2];
	__u32 owner;
	__u32 unused;
};

struct target {
	__u64 status;
	__u64 hop;
};

struct tuple {
	__u64 addrs[4];
	__u64 meta;
};

/* The loader sets the number of entries. */
#define MAPPED_ARRAY(name, element)                  \
	struct {                                     \
		__uint(type, BPF_MAP_TYPE_ARRAY);    \
		__uint(map_flags, BPF_F_MMAPABLE);   \
		__uint(max_entries, 1);              \
		__uint(key_size, sizeof(__u32));     \
		__uint(value_size, sizeof(element)); \
	} name SEC(".maps")

MAPPED_ARRAY(flow_header, struct header);
MAPPED_ARRAY(flow_index, struct bucket);
MAPPED_ARRAY(flow_slots, struct slot);
MAPPED_ARRAY(flow_targets, struct target);

static __always_inline __u64 hash_word(__u64 word, __u64 key)
{
	word += key;
	return (word >> 32) * (__u32)word;
}

static __always_inline __u64 flow_hash(const struct header *header, const struct tuple *t)
{
	__u64 h = hash_word(t->meta, header->key[4]) + hash_word(t->addrs[0], header->key[0]);

	if (t->meta & META_IPV6)
		for (int i = 1; i < 4; i++)
			h += hash_word(t->addrs[i], header->key[i]);
	h = (h ^ h >> 32) * 0x9e3779b97f4a7c15ULL;
	h = (h ^ h >> 32) * 0x9e3779b97f4a7c15ULL;
	return h ^ h >> 32;
}

/* These loads are unordered on arm64. At worst, one packet of a flow that is ending goes the other way. */
static __always_inline bool slot_expects_reply(const struct slot *slot, const struct tuple *t)
{
	__u64 control = READ_ONCE(slot->control);

	if (!(control & STATE_MASK) || READ_ONCE(slot->head[SIDE_BACKEND].meta) != t->meta ||
	    READ_ONCE(slot->head[SIDE_BACKEND].addrs) != t->addrs[0])
		return false;
	if (t->meta & META_IPV6)
		for (int i = 1; i < 4; i++)
			if (READ_ONCE(slot->tail[SIDE_BACKEND][i - 1]) != t->addrs[i])
				return false;
	return READ_ONCE(slot->control) >> SEQUENCE_SHIFT == control >> SEQUENCE_SHIFT;
}

static __always_inline __u32 flow_tag(__u64 hash)
{
	return (__u32)hash >> TAG_SHIFT | 1;
}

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

/* flow_is_reply reports whether t is the backend's side of a live NAT flow. */
static __always_inline bool flow_is_reply(const struct tuple *t)
{
	__u64 hash, key;
	const struct bucket *bucket = flow_bucket(t, &hash);
	if (!bucket)
		return false;
	__u32 tag = flow_tag(hash);

	/* Without CAP_PERFMON, older kernels cannot verify the loop. */
#pragma unroll
	for (int i = 0; i < BUCKET_ENTRIES; i++) {
		__u32 entry = READ_ONCE(bucket->entries[i]);
		if (entry >> TAG_SHIFT != tag || (entry & 1) != SIDE_BACKEND)
			continue;

		key = (entry & ((1 << TAG_SHIFT) - 1)) >> 1;
		const struct slot *slot = bpf_map_lookup_elem(&flow_slots, &key);
		if (slot && slot_expects_reply(slot, t))
			return true;
	}
	return false;
}
