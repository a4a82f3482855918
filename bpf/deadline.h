/* Pinned programs outlast their process only until a deadline, which the process
 * keeps moving on while it lives. Past it, they leave every packet to the kernel.
 */
#pragma once

#include "table.h"

/* In nanoseconds of CLOCK_MONOTONIC, or zero for none. */
MAPPED_ARRAY(deadline, __u64);

static __always_inline bool is_past_deadline(__u64 now)
{
	__u64 zero = 0;
	const __u64 *stored = bpf_map_lookup_elem(&deadline, &zero);
	if (!stored)
		return false;
	__u64 until = READ_ONCE(*stored);
	return until && now > until;
}
