// Reading the row groups in Parquet's footers, a thread to each. See pages/footers.py.
// The numbers are the fields of parquet.thrift's structs.
#include "thrift.cuh"

struct Group {
  Bytes data;  // to the end of its footer
  Index leaves, first_chunk;
  Index rows, size;  // found here; the size is -1 if no sound row group begins there
};

struct Chunk {
  Index start, size, unpacked_size, entries, codec;
};

__device__ Chunk read_metadata(Thrift& input) {
  Chunk chunk{-1, -1, -1, -1, -1};
  Index dictionary = 0;
  for (Thrift::Field field; input.next(field);) {
    if (field.number == 4) chunk.codec = input.count(field);
    else if (field.number == 5) chunk.entries = input.large_count(field);
    else if (field.number == 6) chunk.unpacked_size = input.large_count(field);
    else if (field.number == 7) chunk.size = input.large_count(field);
    else if (field.number == 9) chunk.start = input.large_count(field);
    else if (field.number == 11) dictionary = input.large_count(field);
    else input.skip(field);
  }
  // Some writers give a chunk without a dictionary one at 0.
  if (0 < dictionary && dictionary < chunk.start) chunk.start = dictionary;
  return chunk;
}

__device__ Chunk read_chunk(Thrift& input) {
  Chunk chunk{-1};
  for (Thrift::Field field; input.next(field);) {
    if (field.number == 3 && field.kind == Thrift::STRUCT) chunk = read_metadata(input);
    else input.skip(field);
  }
  if ((chunk.start | chunk.size | chunk.unpacked_size | chunk.entries | chunk.codec) < 0)
    input.fail();
  return chunk;
}

// Returns its rows.
__device__ Index read_group(Thrift& input, Index leaves, Chunk* chunks) {
  Index rows = -1;
  bool has_chunks = false;
  for (Thrift::Field field; input.next(field);) {
    if (field.number == 3) rows = input.large_count(field);
    else if (field.number != 1) input.skip(field);
    else if (!(has_chunks = input.begin_structs(field) == leaves)) input.fail();
    else for (Index leaf = 0; leaf < leaves; leaf++) chunks[leaf] = read_chunk(input);
  }
  if (rows < 0 || !has_chunks) input.fail();
  return rows;
}

extern "C" __global__ void read_groups(Group* groups, Index count, Chunk* chunks) {
  if (thread_id() >= count) return;
  Group& group = groups[thread_id()];
  Thrift input{{group.data}};
  group.rows = read_group(input, group.leaves, chunks + group.first_chunk);
  group.size = input.has_failed ? -1 : group.data.size - input.rest.size;
}
