/* The kernel that copies between a strided array and packed memory. It is PTX, which the driver
 * compiles for any device, so that a client needs no toolkit.
 *
 * It moves `count` words of 1, 2, 4, 8 or 16 bytes, on any 1-D grid. Word i of the packed memory
 * is the one whose indices along the axes are the digits of i. Addresses wrap around, which is all
 * that negative strides need. */
#pragma once

#include "protocol/shape.h"

/* An element's bytes count as one more axis. */
enum { STRIDED_MAX_AXES = MAX_RANK + 1, STRIDED_MAX_WORD_SIZE = 16 };

/* The kernel takes them innermost first, and at least one. */
struct strided_axis {
	uint64_t side;
	uint64_t stride; /* in bytes */
};

_Static_assert(sizeof(struct strided_axis[STRIDED_MAX_AXES]) == 528, "the size of p_axes");

static const char strided_ptx[] =
        ".version 7.0\n"
        ".target sm_52\n"
        ".address_size 64\n"
        ".visible .entry copy_strided(.param .u64 p_array, .param .u64 p_packed,\n"
        "        .param .u64 p_count, .param .u32 p_word_size, .param .u32 p_is_unpack,\n"
        "        .param .u32 p_rank, .param .align 8 .b8 p_axes[528])\n"
        "{\n"
        "    .reg .pred %is_unpack, %is_done, %is_1, %is_2, %is_4, %is_8, %is_16;\n"
        "    .reg .b32 %word_size, %flag, %rank, %axes_left, %block, %blocks, %threads;\n"
        "    .reg .b32 %thread, %small;\n"
        "    .reg .b64 %array, %packed, %count, %i, %step, %axis, %side, %stride, %rest;\n"
        "    .reg .b64 %outer, %index, %there, %here, %from, %to, %width, %low, %high;\n"
        "\n"
        "    ld.param.u64 %array, [p_array];\n"
        "    ld.param.u64 %packed, [p_packed];\n"
        "    ld.param.u64 %count, [p_count];\n"
        "    ld.param.u32 %word_size, [p_word_size];\n"
        "    ld.param.u32 %flag, [p_is_unpack];\n"
        "    ld.param.u32 %rank, [p_rank];\n"
        "    cvt.u64.u32 %width, %word_size;\n"
        "    setp.ne.u32 %is_unpack, %flag, 0;\n"
        "    setp.eq.u32 %is_1, %word_size, 1;\n"
        "    setp.eq.u32 %is_2, %word_size, 2;\n"
        "    setp.eq.u32 %is_4, %word_size, 4;\n"
        "    setp.eq.u32 %is_8, %word_size, 8;\n"
        "    setp.eq.u32 %is_16, %word_size, 16;\n"
        "\n"
        "    // for (i = this thread; i < count; i += all threads)\n"
        "    mov.u32 %block, %ctaid.x;\n"
        "    mov.u32 %blocks, %nctaid.x;\n"
        "    mov.u32 %thread, %tid.x;\n"
        "    mov.u32 %threads, %ntid.x;\n"
        "    cvt.u64.u32 %i, %thread;\n"
        "    mad.wide.u32 %i, %block, %threads, %i;\n"
        "    mul.wide.u32 %step, %blocks, %threads;\n"
        "next_word:\n"
        "    setp.ge.u64 %is_done, %i, %count;\n"
        "    @%is_done ret;\n"
        "    mov.u64 %there, %array;\n"
        "    mov.u64 %rest, %i;\n"
        "    mov.u64 %axis, p_axes;\n"
        "    mov.u32 %axes_left, %rank;\n"
        "\n"
        "    // there += rest % side * stride; rest /= side\n"
        "next_axis:\n"
        "    ld.param.u64 %side, [%axis];\n"
        "    ld.param.u64 %stride, [%axis+8];\n"
        "    sub.u32 %axes_left, %axes_left, 1;\n"
        "    setp.eq.u32 %is_done, %axes_left, 0;\n"
        "    @%is_done bra last_axis;\n"
        "    div.u64 %outer, %rest, %side;\n"
        "    mul.lo.u64 %index, %outer, %side;\n"
        "    sub.u64 %index, %rest, %index;\n"
        "    mad.lo.u64 %there, %index, %stride, %there;\n"
        "    mov.u64 %rest, %outer;\n"
        "    add.u64 %axis, %axis, 16;\n"
        "    bra next_axis;\n"
        "last_axis:\n"
        "    mad.lo.u64 %there, %rest, %stride, %there;\n"
        "\n"
        "    mad.lo.u64 %here, %i, %width, %packed;\n"
        "    selp.b64 %from, %here, %there, %is_unpack;\n"
        "    selp.b64 %to, %there, %here, %is_unpack;\n"
        "    @%is_1 ld.global.u8 %small, [%from];\n"
        "    @%is_1 st.global.u8 [%to], %small;\n"
        "    @%is_2 ld.global.u16 %small, [%from];\n"
        "    @%is_2 st.global.u16 [%to], %small;\n"
        "    @%is_4 ld.global.u32 %small, [%from];\n"
        "    @%is_4 st.global.u32 [%to], %small;\n"
        "    @%is_8 ld.global.u64 %low, [%from];\n"
        "    @%is_8 st.global.u64 [%to], %low;\n"
        "    @%is_16 ld.global.v2.u64 {%low, %high}, [%from];\n"
        "    @%is_16 st.global.v2.u64 [%to], {%low, %high};\n"
        "    add.u64 %i, %i, %step;\n"
        "    bra next_word;\n"
        "}\n";
