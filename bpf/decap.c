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

/* Debian 12's headers predate these. */
#define NEXT -1
#define DROP 2
#define DECAP_IPV4 (1ULL << 7)
#define DECAP_IPV6 (1ULL << 8)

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

static __always_inline int count(__u32 outcome)
{
	__u64 *n = bpf_map_lookup_elem(&outcomes, &outcome);
	if (n)
		++*n;
	return outcome == FAILED ? DROP : NEXT;
}

/* lists looks up the address at an offset. */
static __always_inline bool lists(void *ranges, struct __sk_buff *skb, __u32 offset, bool ipv6)
{
	struct range key = {.length = 32 + 128, .version = ipv6 ? 6 : 4};

	if (ipv6 ? bpf_skb_load_bytes(skb, offset, key.addr, 16) : bpf_skb_load_bytes(skb, offset, key.addr, 4))
		return false;
	return bpf_map_lookup_elem(ranges, &key);
}

SEC("tcx/ingress")
int weir_decap(struct __sk_buff *skb)
{
	bool outer6 = skb->protocol == bpf_htons(ETH_P_IPV6), inner6;
	union {
		struct iphdr v4;
		struct ipv6hdr v6;
	} ip = {.v6 = {}};
	__be16 gre[2] = {};

	/* A tagged frame comes here again, on its VLAN's interface. */
	if (skb->pkt_type != PACKET_HOST || skb->vlan_present || (!outer6 && skb->protocol != bpf_htons(ETH_P_IP)) ||
	    bpf_skb_load_bytes(skb, ETH_HLEN, &ip, sizeof(ip)))
		return NEXT;
	if (!outer6 && ip.v4.ihl != 5)
		return NEXT;
	/* Only the kernel could put these together again. */
	if (!outer6 && ip.v4.frag_off & bpf_htons(0x3fff))
		return (ip.v4.protocol == IPPROTO_IPIP || ip.v4.protocol == IPPROTO_GRE) && lists(&sources, skb, ETH_HLEN + 12, false) ? count(FRAGMENT) : NEXT;

	__u32 length = outer6 ? sizeof(ip.v6) : sizeof(ip.v4);
	switch (outer6 ? ip.v6.nexthdr : ip.v4.protocol) {
	case IPPROTO_IPIP:
		inner6 = false;
		break;
	case IPPROTO_IPV6:
		inner6 = true;
		break;
	case IPPROTO_GRE:
		if (bpf_skb_load_bytes(skb, ETH_HLEN + length, gre, sizeof(gre)) || gre[0] ||
		    (gre[1] != bpf_htons(ETH_P_IP) && gre[1] != bpf_htons(ETH_P_IPV6)))
			return NEXT;
		inner6 = gre[1] == bpf_htons(ETH_P_IPV6);
		length += sizeof(gre);
		break;
	default:
		return NEXT;
	}

	if (!lists(&sources, skb, ETH_HLEN + (outer6 ? 8 : 12), outer6))
		return count(OTHER_SOURCE);
	if (!lists(&vips, skb, ETH_HLEN + length + (inner6 ? 24 : 16), inner6))
		return count(OTHER_VIP);

	__be16 type = inner6 ? bpf_htons(ETH_P_IPV6) : bpf_htons(ETH_P_IP);
	if (bpf_skb_adjust_room(skb, -length, BPF_ADJ_ROOM_MAC, BPF_F_ADJ_ROOM_FIXED_GSO | (inner6 ? DECAP_IPV6 : DECAP_IPV4)) ||
	    bpf_skb_store_bytes(skb, ETH_HLEN - sizeof(type), &type, sizeof(type), 0))
		return count(FAILED);
	return count(OPENED);
}
