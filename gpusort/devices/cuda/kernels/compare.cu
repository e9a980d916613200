// Comparing rows by their fields, with no words between. This checks what the sort has done, and
// chooses rows for `unique` and `limit`.
#include "fields.cuh"

template <class T>
__device__ int compare(T a, T b) {
  return (a > b) - (a < b);
}

__device__ int compare_bytes(Bytes a, Bytes b) {
  for (Index at = 0; at < min(a.size, b.size); at += 8)
    if (int order = compare(reversed(a.from(at).word()), reversed(b.from(at).word()))) return order;
  return compare(a.size, b.size);
}

struct Fields {
  const Field* fields;
  Index count;

  __device__ int order_of(Index row, Index other) const {
    for (const Field* field = fields; field < fields + count; field++) {
      int order;
      if (field->width) {
        order = compare(field->ordinal(field->bits(row)), field->ordinal(field->bits(other)));
      } else {
        order = compare_bytes(field->bytes(row), field->bytes(other));
        if (field->flip) order = -order;
      }
      if (order) return order;
    }
    return 0;
  }
};

// Reports the OrderAudit of devices/rows.py.
extern "C" __global__ void audit_order(Fields fields, const Index* ids, Index size, u64* report) {
  u64 faults = 0, distinct = 0, first_ids = 0;
  for (Index row = thread_id(); row < size; row += Index(gridDim.x) * blockDim.x) {
    int order = row ? fields.order_of(row - 1, row) : -1;
    faults += order > 0 || (order == 0 && ids && ids[row] <= ids[row - 1]);
    if (order) distinct++, first_ids += ids ? ids[row] : 0;
  }
  faults = team_reduce(faults, Plus{});
  distinct = team_reduce(distinct, Plus{});
  first_ids = team_reduce(first_ids, Plus{});
  if (lane_id()) return;
  atomicAdd(report, faults), atomicAdd(report + 1, distinct), atomicAdd(report + 2, first_ids);
}

extern "C" __global__ void mark_firsts(Fields fields, Index size, u64* is_first) {
  if (Index row = thread_id(); row < size) is_first[row] = !row || fields.order_of(row - 1, row);
}

// Counts the rows that do not come after the pivot, and lists as many as have `room`, in no order.
extern "C" __global__ void __launch_bounds__(STREAM_THREADS)
choose_up_to(Field lead, Fields fields, Index size, Index pivot, Index* chosen, Index room,
             u64* count) {
  // A leading number settles nearly every row, at the speed at which it can be read.
  u64 bound = lead.width ? lead.ordinal(lead.bits(pivot)) : 0;
  auto load = [=](Index row) { return lead.width ? lead.bits(row) : 0; };
  stream<8>(size, load, [&](Index row, u64 bits) {
    if (lead.width && lead.ordinal(bits) > bound) return;
    int order = fields.order_of(row, pivot);
    if (order > 0 || (order == 0 && row > pivot)) return;
    if (Index place = atomicAdd(count, 1ull); place < room) chosen[place] = row;
  });
}
