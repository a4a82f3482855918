/* The Internet checksum (RFC 1071), over words that are loaded as they lie in the packet. */
#pragma once

#include "table.h"

/* halves adds the two halves of a word, which leaves room for carries. */
static __always_inline __u64 halves(__u64 word)
{
	__u64 high = word >> 32;

	barrier_var(high); /* or the compiler multiplies */
	return high + (__u32)word;
}

/* fold takes a sum of halves, which is far below 2^47. */
static __always_inline __u16 fold(__u64 sum)
{
	sum = (sum >> 16) + (__u16)sum;
	sum = (sum >> 16) + (__u16)sum;
	return (sum >> 16) + sum;
}

/* adjust updates a checksum for data whose sum grew by delta (RFC 1624). */
static __always_inline __u16 adjust(__u16 checksum, __u64 delta)
{
	return ~fold(delta + (__u16)~checksum);
}

static __always_inline __u64 sum_addrs(const struct tuple *t)
{
	if (!is_ipv6(t))
		return halves(t->addrs[0]);
	return halves(t->addrs[0]) + halves(t->addrs[1]) + halves(t->addrs[2]) + halves(t->addrs[3]);
}
