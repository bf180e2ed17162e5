// The two kernels that nvCOMP lacks. They are in PTX, which the driver compiles for its GPU, so
// that building needs no toolkit.
//
// Each takes a table. A block's x is its entry, and the threads of all the blocks with that x take
// the entry's bytes in turns.

#pragma once

#include <cstdint>

namespace chunkfeed::client {

// For copy_bytes: byte c of row r goes from `from + r * from_pitch + c * from_step` to
// `to + r * to_pitch + c`. With an element for a row, that undoes a shuffle.
struct ByteCopy {
  uint64_t from;
  uint64_t to;
  int64_t from_pitch;
  int64_t from_step;
  int64_t to_pitch;
  uint32_t row_bytes;
  uint32_t bytes;  // of all the rows
};

// For adler_sums, which adds to the last two.
struct AdlerSums {
  uint64_t from;
  uint64_t bytes;
  uint64_t sum = 0;
  uint64_t weighted_sum = 0;  // of each byte times the number from it to the end

  uint32_t Checksum() const {
    constexpr uint64_t kModulus = 65521;
    return (bytes + weighted_sum) % kModulus << 16 | (1 + sum) % kModulus;
  }
};

static_assert(sizeof(ByteCopy) == 48 && sizeof(AdlerSums) == 32);

inline constexpr const char* kKernelsPtx = R"ptx(
.version 7.0
.target sm_75
.address_size 64

.visible .entry copy_bytes(.param .u64 table) {
  .reg .pred %done;
  .reg .b16 %byte;
  .reg .b32 %a, %b, %c, %i, %threads, %row, %column, %row_bytes, %bytes;
  .reg .b64 %entry, %from, %to, %from_pitch, %from_step, %to_pitch, %r64, %c64, %at;
  ld.param.u64 %entry, [table];
  mov.u32 %a, %ctaid.x;
  mad.wide.u32 %entry, %a, 48, %entry;
  ld.u64 %from, [%entry];
  ld.u64 %to, [%entry+8];
  ld.u64 %from_pitch, [%entry+16];
  ld.u64 %from_step, [%entry+24];
  ld.u64 %to_pitch, [%entry+32];
  ld.u32 %row_bytes, [%entry+40];
  ld.u32 %bytes, [%entry+44];
  mov.u32 %a, %ctaid.y;
  mov.u32 %b, %ntid.x;
  mov.u32 %c, %tid.x;
  mad.lo.u32 %i, %a, %b, %c;
  mov.u32 %a, %nctaid.y;
  mul.lo.u32 %threads, %a, %b;
next_byte:
  setp.ge.u32 %done, %i, %bytes;
  @%done bra end;
  div.u32 %row, %i, %row_bytes;
  mul.lo.u32 %a, %row, %row_bytes;
  sub.u32 %column, %i, %a;
  cvt.u64.u32 %r64, %row;
  cvt.u64.u32 %c64, %column;
  mad.lo.u64 %at, %r64, %from_pitch, %from;
  mad.lo.u64 %at, %c64, %from_step, %at;
  ld.u8 %byte, [%at];
  mad.lo.u64 %at, %r64, %to_pitch, %to;
  add.u64 %at, %at, %c64;
  st.u8 [%at], %byte;
  add.u32 %i, %i, %threads;
  bra next_byte;
end:
  ret;
}

.visible .entry adler_sums(.param .u64 table) {
  .reg .pred %done;
  .reg .b32 %a, %b, %c;
  .reg .b64 %entry, %from, %bytes, %i, %threads, %at, %byte, %left, %sum, %weighted;
  ld.param.u64 %entry, [table];
  mov.u32 %a, %ctaid.x;
  mad.wide.u32 %entry, %a, 32, %entry;
  ld.u64 %from, [%entry];
  ld.u64 %bytes, [%entry+8];
  mov.u32 %a, %ctaid.y;
  mov.u32 %b, %ntid.x;
  mov.u32 %c, %tid.x;
  mad.lo.u32 %c, %a, %b, %c;
  cvt.u64.u32 %i, %c;
  mov.u32 %a, %nctaid.y;
  mul.wide.u32 %threads, %a, %b;
  mov.u64 %sum, 0;
  mov.u64 %weighted, 0;
next_byte:
  setp.ge.u64 %done, %i, %bytes;
  @%done bra end;
  add.u64 %at, %from, %i;
  ld.u8 %byte, [%at];
  sub.u64 %left, %bytes, %i;
  add.u64 %sum, %sum, %byte;
  mad.lo.u64 %weighted, %left, %byte, %weighted;
  add.u64 %i, %i, %threads;
  bra next_byte;
end:
  red.add.u64 [%entry+16], %sum;
  red.add.u64 [%entry+24], %weighted;
  ret;
}
)ptx";

}  // namespace chunkfeed::client
