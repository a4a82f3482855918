//go:build ignore

/* The backend's end of dsr-ipip and dsr-gre, where there is no tunnel device.
 * It takes the outer headers off a packet that comes from a listed source and
 * holds one for a listed VIP. All else goes on to the kernel untouched.
 */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <stdbool.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

/* Debian 12's headers predate TCX's verdicts, and these flags of bpf_skb_adjust_room. */
#define NEXT -1
#define DROP 2
#define DECAP_IPV4 (1ULL << 7)
#define DECAP_IPV6 (1ULL << 8)

#define IPV4_FRAGMENT_MASK 0x3fff /* "more fragments", and the offset */

/* The length counts the version too, so that no range of one family matches the other. */
struct range {
	__u32 length;
	__u32 version;
	__u8 addr[16];
};

#define RANGES(name)                                  \
	struct {                                      \
		__uint(type, BPF_MAP_TYPE_LPM_TRIE);  \
		__uint(map_flags, BPF_F_NO_PREALLOC); \
		__uint(max_entries, 4096);            \
		__type(key, struct range);            \
		__type(value, __u8);                  \
	} name SEC(".maps")

RANGES(sources);
RANGES(vips);

enum outcome { OPENED, OTHER_SOURCE, OTHER_VIP, FAILED, FRAGMENT, OUTCOMES };

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, OUTCOMES);
	__type(key, __u32);
	__type(value, __u64);
} outcomes SEC(".maps");

/* conclude counts an outcome, and returns its verdict. */
static __always_inline int conclude(__u32 outcome)
{
	__u64 *n = bpf_map_lookup_elem(&outcomes, &outcome);

	if (n)
		++*n;
	return outcome == FAILED ? DROP : NEXT;
}

/* is_listed looks up the address at an offset. */
static __always_inline bool is_listed(void *ranges, struct __sk_buff *skb, __u32 offset, bool ipv6)
{
	struct range key = {.length = 32 + 128, .version = ipv6 ? 6 : 4};
	long err = ipv6 ? bpf_skb_load_bytes(skb, offset, key.addr, 16) : bpf_skb_load_bytes(skb, offset, key.addr, 4);

	return !err && bpf_map_lookup_elem(ranges, &key);
}

static __always_inline bool is_from_a_source(struct __sk_buff *skb, bool ipv6)
{
	__u32 field = ipv6 ? offsetof(struct ipv6hdr, saddr) : offsetof(struct iphdr, saddr);

	return is_listed(&sources, skb, ETH_HLEN + field, ipv6);
}

/* is_for_a_vip takes the length of the outer headers. */
static __always_inline bool is_for_a_vip(struct __sk_buff *skb, __u32 length, bool ipv6)
{
	__u32 field = ipv6 ? offsetof(struct ipv6hdr, daddr) : offsetof(struct iphdr, daddr);

	return is_listed(&vips, skb, ETH_HLEN + length + field, ipv6);
}

/* decapsulate takes length bytes of outer headers off the packet. */
static __always_inline bool decapsulate(struct __sk_buff *skb, __u32 length, bool inner6)
{
	__be16 type = inner6 ? bpf_htons(ETH_P_IPV6) : bpf_htons(ETH_P_IP);
	__u64 flags = BPF_F_ADJ_ROOM_FIXED_GSO | (inner6 ? DECAP_IPV6 : DECAP_IPV4);

	if (bpf_skb_adjust_room(skb, -length, BPF_ADJ_ROOM_MAC, flags))
		return false;
	return !bpf_skb_store_bytes(skb, ETH_HLEN - sizeof(type), &type, sizeof(type), 0);
}

SEC("tcx/ingress")
int weir_decap(struct __sk_buff *skb)
{
	bool outer6 = skb->protocol == bpf_htons(ETH_P_IPV6);
	bool inner6;
	union {
		struct iphdr v4;
		struct ipv6hdr v6;
	} ip = {.v6 = {}};
	struct {
		__be16 flags;
		__be16 type;
	} gre = {};

	/* A tagged frame comes here again, on its VLAN's interface. */
	if (skb->pkt_type != PACKET_HOST || skb->vlan_present)
		return NEXT;
	if (!outer6 && skb->protocol != bpf_htons(ETH_P_IP))
		return NEXT;
	if (bpf_skb_load_bytes(skb, ETH_HLEN, &ip, sizeof(ip)))
		return NEXT;
	if (!outer6 && ip.v4.ihl != 5)
		return NEXT;
	/* Only the kernel could reassemble fragments. */
	if (!outer6 && ip.v4.frag_off & bpf_htons(IPV4_FRAGMENT_MASK)) {
		bool tunnel = ip.v4.protocol == IPPROTO_IPIP || ip.v4.protocol == IPPROTO_GRE;
		return tunnel && is_from_a_source(skb, false) ? conclude(FRAGMENT) : NEXT;
	}

	__u32 length = outer6 ? sizeof(ip.v6) : sizeof(ip.v4);
	switch (outer6 ? ip.v6.nexthdr : ip.v4.protocol) {
	case IPPROTO_IPIP:
		inner6 = false;
		break;
	case IPPROTO_IPV6:
		inner6 = true;
		break;
	case IPPROTO_GRE:
		if (bpf_skb_load_bytes(skb, ETH_HLEN + length, &gre, sizeof(gre)))
			return NEXT;
		if (gre.flags || (gre.type != bpf_htons(ETH_P_IP) && gre.type != bpf_htons(ETH_P_IPV6)))
			return NEXT;
		inner6 = gre.type == bpf_htons(ETH_P_IPV6);
		length += sizeof(gre);
		break;
	default:
		return NEXT;
	}

	if (!is_from_a_source(skb, outer6))
		return conclude(OTHER_SOURCE);
	if (!is_for_a_vip(skb, length, inner6))
		return conclude(OTHER_VIP);
	if (!decapsulate(skb, length, inner6))
		return conclude(FAILED);
	return conclude(OPENED);
}
