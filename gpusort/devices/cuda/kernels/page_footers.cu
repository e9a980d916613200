// Finding the row groups and column chunks in Parquet's footers, a thread to a file. See
// pages/footers.py. The numbers are the fields of parquet.thrift's structs.
#include "thrift.cuh"

constexpr Index LEAST_CHUNK_BYTES = 8;  // in a footer; so no table outgrows it by much

struct Footer {
  Bytes data;  // from the end of its schema
  Index leaves, first_group, first_chunk;
  Index groups, end;  // found here; the groups are -1 if it is not sound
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

// Without `rows`, the row groups are only counted.
extern "C" __global__ void read_footers(Footer* footers, Index count, Index* rows, Chunk* chunks) {
  if (thread_id() >= count) return;
  const Footer footer = footers[thread_id()];
  Thrift input{{footer.data}};
  Thrift::Field field{2};
  if (!input.next(field) || field.number != 3) input.fail();
  Index missing_rows = input.large_count(field);
  if (!input.next(field) || field.number != 4) input.fail();
  Index groups = input.begin_structs(field);
  if (groups > input.rest.size / (LEAST_CHUNK_BYTES * (footer.leaves + !footer.leaves)))
    input.fail();

  for (Index group = 0; rows && group < groups && !input.has_failed; group++) {
    Chunk* own = chunks + footer.first_chunk + group * footer.leaves;
    Index found = rows[footer.first_group + group] = read_group(input, footer.leaves, own);
    missing_rows -= min(found, missing_rows);
  }
  footers[thread_id()].end = footer.data.size - input.rest.size;
  footers[thread_id()].groups = input.has_failed || (rows && missing_rows) ? -1 : groups;
}
