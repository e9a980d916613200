// From lanes to Parquet's uncompressed pages. See pages/encoding.py.
//
// A thread takes one segment of a page. It measures the segment first, and writes it once it is
// known where everything goes.
#include "hybrid.cuh"
#include "page_chunks.cuh"

constexpr int SEGMENTS = 32;               // in a page, as in pages/encoding.py
constexpr int LEAST_CODED_ENTRIES = 512;  // in a segment, since it ends its last run

// Of a segment, of those before it in its page, or of a page.
struct Sizes {
  Index present, repetitions, definitions, values;
  Index new_values, new_size;  // that the chunk's dictionary gets from here

  __device__ void operator+=(const Sizes& other) {
    present += other.present, values += other.values;
    repetitions += other.repetitions, definitions += other.definitions;
    new_values += other.new_values, new_size += other.new_size;
  }
};

struct Segment {
  Sizes sizes;
  Bounds bounds;
};

struct Page {
  Index chunk;
  Index first_row, rows, first_entry, entries;  // found here, like the next two
  Sizes sizes;
  Bounds bounds;
  Index has_lengths, first_code;
  u8 *repetitions, *definitions, *values, *dictionary;  // where each goes, after any length
};

// Joins values into whole words, since stores of single bytes are slow. Other threads' bytes may
// share its first word and its last.
class PlainWriter {
 public:
  __device__ PlainWriter(u8* start) : first(u64(start) % 8), count(first), at(start - first) {}

  __device__ void add(LeafType type, Bytes value) {
    if (!type.width) put(value.size, LENGTH_BYTES);
    for (; value.size > 0; value = value.from(8)) put(value.word(), min(value.size, Index(8)));
  }

  __device__ void finish() { store(count); }

 private:
  int first, count;
  u8* at;
  u64 held = 0;

  __device__ void put(u64 word, int size) {
    held |= word << 8 * count;
    count += size;
    if (count < 8) return;
    store(8);
    at += 8, first = 0, count -= 8;
    held = count ? word >> 8 * (size - count) : 0;
  }

  __device__ void store(int stop) {
    if (first == 0 && stop == 8) *(u64*)at = held;
    else for (int q = first; q < stop; q++) at[q] = held >> 8 * q;
  }
};

// What one thread works on.
struct Task {
  const Page& page;
  const Chunk& chunk;
  Leaf leaf;
  HashTable table;
  Index encoding, origin, start, stop;

  __device__ Task(const Page* pages, const Chunk* chunks, const Leaf* leaves)
      : page(pages[thread_id() / SEGMENTS]), chunk(chunks[page.chunk]), leaf(leaves[chunk.leaf]),
        table(chunk.table), encoding(chunk.encoding), origin(chunk.first_entry) {
    Index least = encoding == PLAIN ? PACKED_GROUP : LEAST_CODED_ENTRIES;
    Index step = (page.entries + SEGMENTS * least - 1) / (SEGMENTS * least) * least;
    start = page.first_entry + min(page.entries, thread_id() % SEGMENTS * step);
    stop = min(start + step, page.first_entry + page.entries);
  }

  template <class Use>
  __device__ void each_present(Use use) const {
    for (Index entry = start; entry < stop; entry++)
      if (!leaf.absence(entry)) use(entry);
  }

  __device__ u32 slot(Index entry) const { return table.slots[entry - origin]; }
  __device__ bool is_new(Index entry) const {
    return table.holders[slot(entry)] == entry - origin + 1;
  }

  // These three return the size of what they write, and only measure it without an `output`.

  __device__ Index write_repetitions(u8* output) const {
    if (!leaf.type.max_repetition) return 0;
    HybridWriter writer(output, bit_width(leaf.type.max_repetition), stop - start);
    for (Index entry = start; entry < stop; entry++) writer.add(leaf.repetition(entry));
    return writer.finish(), writer.size;
  }

  __device__ Index write_definitions(u8* output) const {
    u32 most = leaf.type.max_definition;
    if (!most) return 0;
    HybridWriter writer(output, bit_width(most), stop - start);
    for (Index entry = start; entry < stop; entry++) writer.add(most - leaf.absence(entry));
    return writer.finish(), writer.size;
  }

  __device__ Index write_codes(u8* output, Index present) const {
    HybridWriter writer(output, chunk.code_bits, present);
    each_present([&](Index entry) {
      if (encoding == RLE) writer.add(*leaf.values[entry].at);
      else writer.add(output ? table.codes[slot(entry)] : slot(entry));
    });
    return writer.finish(), writer.size;
  }
};

extern "C" __global__ void widen_lengths(const u32* lengths, Index size, Index* widened) {
  if (Index i = thread_id(); i < size) widened[i] = lengths[i];
}

extern "C" __global__ void measure_chunks(Chunk* chunks, Index count, const Leaf* leaves) {
  if (thread_id() >= count) return;
  Chunk& chunk = chunks[thread_id()];
  const Leaf& leaf = leaves[chunk.leaf];
  Index start = leaf.first_entry(chunk.first_row),
        stop = leaf.first_entry(chunk.first_row + chunk.rows);
  chunk.first_entry = start, chunk.entries = stop - start;
  chunk.plain_size = leaf.plain_offset(stop) - leaf.plain_offset(start);
}

__device__ u64 hash_of(Bytes value) {
  u64 hash = value.size;
  for (; value.size > 0; value = value.from(8)) hash = scramble(hash ^ value.word());
  return hash;
}

__device__ bool are_equal(Bytes a, Bytes b) {
  if (a.size != b.size) return false;
  for (Index place = 0; place < a.size; place += 8)
    if (a.from(place).word() != b.from(place).word()) return false;
  return true;
}

// Gives each distinct value of a chunk a slot, or gives up once they are too many for a dictionary.
extern "C" __global__ void fill_tables(Chunk* chunks, Index count, const Leaf* leaves) {
  Index thread = thread_id(), number = partition_point(Index(0), count, [=](Index i) {
    return chunks[i].first_thread + chunks[i].threads <= thread;
  });
  if (number == count) return;
  Chunk& chunk = chunks[number];
  const Leaf leaf = leaves[chunk.leaf];
  const HashTable table = chunk.table;
  const volatile HashTable& shared = chunk.table;
  Index origin = chunk.first_entry, entries = chunk.entries, threads = chunk.threads;
  for (Index place = thread - chunk.first_thread; place < entries; place += threads) {
    if (leaf.absence(origin + place)) continue;
    Bytes value = leaf.values[origin + place];
    for (u32 slot = (hash_of(value) >> 32) * table.capacity >> 32;;) {
      u32 holder = ((const volatile u32*)table.holders)[slot];
      if (!holder && !(holder = atomicCAS(table.holders + slot, 0u, u32(place + 1)))) {
        atomicAdd(&chunk.table.distinct, 1ull);
        atomicAdd(&chunk.table.size, u64(leaf.plain_size(value)));
      }
      bool is_known = holder && are_equal(value, leaf.values[origin + holder - 1]);
      if (!is_known && (shared.distinct > table.most_distinct || shared.size > table.most_size))
        return;
      if (is_known || !holder) {
        if (holder > place + 1) atomicMin(table.holders + slot, u32(place + 1));
        table.slots[place] = slot;
        break;
      }
      if (++slot == table.capacity) slot = 0;
    }
  }
}

// A chunk's pages are about equally large, and begin with rows. After a long row, some are empty.
extern "C" __global__ void cut_pages(Page* pages, Index count, const Chunk* chunks,
                                     const Leaf* leaves) {
  if (thread_id() >= count) return;
  Page& page = pages[thread_id()];
  const Chunk& chunk = chunks[page.chunk];
  const Leaf& leaf = leaves[chunk.leaf];
  auto size_before = [&](Index row) {
    Index entry = leaf.first_entry(row);
    return chunk.encoding == PLAIN ? leaf.plain_offset(entry) : entry;
  };
  Index end = chunk.first_row + chunk.rows, origin = size_before(chunk.first_row);
  auto first_row = [&](Index number) {
    Index size = (size_before(end) - origin) * number / chunk.pages;
    return partition_point(chunk.first_row, end,
                           [&](Index row) { return size_before(row) - origin < size; });
  };
  Index number = thread_id() - chunk.first_page, start = first_row(number),
        stop = first_row(number + 1);
  page.first_row = start, page.rows = stop - start;
  page.first_entry = leaf.first_entry(start),
  page.entries = leaf.first_entry(stop) - page.first_entry;
}

extern "C" __global__ void measure_segments(const Page* pages, Index count, const Chunk* chunks,
                                            const Leaf* leaves, Segment* segments) {
  if (thread_id() / SEGMENTS >= count) return;
  Task task(pages, chunks, leaves);
  Segment own{};
  task.each_present([&](Index entry) {
    Bytes value = task.leaf.values[entry];
    own.bounds.include(task.leaf.type, value);
    own.sizes.present++, own.sizes.values += task.leaf.plain_size(value);
    if (task.encoding == RLE_DICTIONARY && task.is_new(entry))
      own.sizes.new_values++, own.sizes.new_size += task.leaf.plain_size(value);
  });
  own.sizes.repetitions = task.write_repetitions(nullptr);
  own.sizes.definitions = task.write_definitions(nullptr);
  if (task.encoding != PLAIN) own.sizes.values = task.write_codes(nullptr, own.sizes.present);
  segments[thread_id()] = own;
}

// A thread to a page. Each of its segments is left with the sizes of those before it.
extern "C" __global__ void add_up_pages(Page* pages, Index count, const Chunk* chunks,
                                        const Leaf* leaves, Segment* segments) {
  if (thread_id() >= count) return;
  Page& page = pages[thread_id()];
  LeafType type = leaves[chunks[page.chunk].leaf].type;
  Segment total{};
  for (Index number = 0; number < SEGMENTS; number++) {
    Segment& segment = segments[thread_id() * SEGMENTS + number];
    Sizes own = segment.sizes;
    segment.sizes = total.sizes, total.sizes += own;
    total.bounds.include(type, segment.bounds);
  }
  page.sizes = total.sizes, page.bounds = total.bounds;
}

extern "C" __global__ void bound_chunks(const Page* pages, Chunk* chunks, Index count,
                                        const Leaf* leaves) {
  if (thread_id() >= count) return;
  Chunk& chunk = chunks[thread_id()];
  Bounds bounds;
  for (Index number = 0; number < chunk.pages; number++)
    bounds.include(leaves[chunk.leaf].type, pages[chunk.first_page + number].bounds);
  chunk.bounds = bounds;
}

// A value's code is the number of distinct values before its first place.
extern "C" __global__ void write_dictionaries(const Page* pages, Index count, const Chunk* chunks,
                                              const Leaf* leaves, const Segment* segments) {
  if (thread_id() / SEGMENTS >= count) return;
  Task task(pages, chunks, leaves);
  if (task.encoding != RLE_DICTIONARY || !task.page.sizes.new_values) return;
  Sizes before = segments[thread_id()].sizes;
  PlainWriter writer(task.page.dictionary + before.new_size);
  u32 code = task.page.first_code + before.new_values;
  task.each_present([&](Index entry) {
    if (!task.is_new(entry)) return;
    task.table.codes[task.slot(entry)] = code++;
    writer.add(task.leaf.type, task.leaf.values[entry]);
    task.chunk.filter.add(task.leaf.values[entry]);
  });
  writer.finish();
}

__device__ void write_length_before(u8* section, Index size) {
  for (int q = 0; q < LENGTH_BYTES; q++) section[q - LENGTH_BYTES] = size >> 8 * q;
}

__device__ void write_heads(const Task& task) {
  const Page& page = task.page;
  if (page.has_lengths && task.leaf.type.max_repetition)
    write_length_before(page.repetitions, page.sizes.repetitions);
  if (page.has_lengths && task.leaf.type.max_definition)
    write_length_before(page.definitions, page.sizes.definitions);
  if (task.encoding == RLE) write_length_before(page.values, page.sizes.values);
  if (task.encoding == RLE_DICTIONARY) page.values[-1] = task.chunk.code_bits;
}

// The pages must be cleared, since plain booleans are single bits that several threads set.
extern "C" __global__ void write_segments(const Page* pages, Index count, const Chunk* chunks,
                                          const Leaf* leaves, const Segment* segments) {
  if (thread_id() / SEGMENTS >= count) return;
  Task task(pages, chunks, leaves);
  if (task.start == task.stop) return;
  const Page& page = task.page;
  Sizes before = segments[thread_id()].sizes;
  if (thread_id() % SEGMENTS == 0) write_heads(task);
  task.write_repetitions(page.repetitions + before.repetitions);
  task.write_definitions(page.definitions + before.definitions);
  if (task.encoding != PLAIN) {
    bool is_last = thread_id() % SEGMENTS == SEGMENTS - 1;
    Index through = (is_last ? page.sizes : segments[thread_id() + 1].sizes).present;
    task.write_codes(page.values + before.values, through - before.present);
  } else if (task.leaf.type.is_boolean) {
    Index skew = u64(page.values) % 4, bit = 8 * skew + before.present;
    task.each_present([&](Index entry) {
      if (*task.leaf.values[entry].at)
        atomicOr((u32*)(page.values - skew) + bit / 32, 1u << bit % 32);
      bit++;
    });
  } else {
    PlainWriter writer(page.values + before.values);
    BloomFilter filter = task.chunk.filter;
    task.each_present([&](Index entry) {
      Bytes value = task.leaf.values[entry];
      writer.add(task.leaf.type, value), filter.add(value);
    });
    writer.finish();
  }
}
