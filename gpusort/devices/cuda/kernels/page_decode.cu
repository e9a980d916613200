// From Parquet's uncompressed pages to lanes. See pages/decoding.py.
#include "page_values.cuh"

// A page may have millions of entries, so it is cut into slices. A team of threads decodes a slice,
// each one entry at a time. Every thread walks the runs and lengths by itself, so all that they
// share is how many entries before its own have a value, and how many begin a row.
constexpr int SLICE_ENTRIES = 8192;  // as in pages/decoding.py

// A hash of what a leaf's levels say of a group above it: where that is null, and how long its
// lists are. All the leaves of the group must say the same.
struct Outline {
  Index max_repetition, max_definition;  // the group's
  u64 hash;                              // found here

  __device__ void add(Index row, u32 repetition, u32 definition) {
    if (!max_definition || repetition > max_repetition) return;
    hash += scramble(row << 16 | repetition << 8 | min(definition, u32(max_definition)));
  }
};

struct Leaf {
  LeafType type;
  Index rows, entries;
  u8 *levels, *nulls;
  u8* slots;  // each entry's value or, for a repeated string, its length
  Index *level_offsets, *slot_offsets;
  Index *addresses, *lengths;  // of each entry's string, which is gathered later
  Index has_nulls, has_nan;    // found here
  Outline with_previous, with_next;  // of the lowest groups that it shares with those leaves

  __device__ void begin_row(Index row, Index entry) const {
    level_offsets[row] = 2 * entry;
    slot_offsets[row] = (type.width ? type.width : LENGTH_BYTES) * entry;
  }
};

struct Page {
  Index leaf, dictionary;  // their numbers; the latter is -1 if there is none
  Bytes data;
  Bytes repetitions, definitions;  // null if they are at the start of the data
  Index encoding, entries, first_entry, first_row, first_slice;
  Index rows, continues_row, has_failed;  // found here
};

struct Sections {
  Input rest;
  Bytes repetitions, definitions;

  __device__ Sections(const Page& page, LeafType type)
      : rest{page.data}, repetitions(page.repetitions), definitions(page.definitions) {
    if (type.max_repetition && !repetitions.at) repetitions = rest.after_length();
    if (type.max_definition && !definitions.at) definitions = rest.after_length();
  }
};

// A page's readers as they stand at its `first` entry, and what they have passed.
struct Slice {
  Index page, first;
  Tally rows, present;
  HybridReader repetitions, definitions;
  ValueReader values;
};
static_assert(sizeof(Slice) <= 384, "pages/decoding.py allots no more");

// A team to a dictionary.
extern "C" __global__ void index_strings(Dictionary* dictionaries, Index count) {
  if (team_number() >= count || !dictionaries[team_number()].starts) return;
  Dictionary own = dictionaries[team_number()];
  Input input{own.data};
  ReadAhead ahead;
  for (Index entry = 0; entry <= own.entries; entry++) {
    if (team_member() == 0) own.starts[entry] = own.data.size - input.rest.size;
    ahead.before(input.rest);
    if (entry < own.entries) input.after_length();
  }
  if (input.has_failed || ahead.has_overflowed()) dictionaries[team_number()].has_failed = true;
}

// A team to a page. It also counts a repeated leaf's rows, since a header counts only entries.
extern "C" __global__ void cut_slices(Page* pages, Index count, const Leaf* leaves,
                                      const Dictionary* dictionaries, Slice* slices) {
  Index number = team_number(), member = team_member();
  if (number >= count) return;
  const Page page = pages[number];
  LeafType type = leaves[page.leaf].type;
  Sections sections(page, type);
  const Dictionary* dictionary = page.dictionary < 0 ? nullptr : dictionaries + page.dictionary;
  Slice slice{number, 0, {}, {},
              HybridReader(sections.repetitions, bit_width(type.max_repetition)),
              HybridReader(sections.definitions, bit_width(type.max_definition)),
              ValueReader(sections.rest, type, page.encoding, dictionary)};
  bool continues_row = type.max_repetition && slice.repetitions.at(0) != 0;

  for (Slice* saved = slices + page.first_slice;; saved++) {
    if (member == 0) *saved = slice;
    Index first = slice.first, last = min(first + SLICE_ENTRIES, page.entries);
    auto entries_with = [&](HybridReader& levels, Index max_level, u32 level) {
      return max_level ? team_sum(levels.count(level, first, last)) : last - first;
    };
    slice.rows.total += entries_with(slice.repetitions, type.max_repetition, 0);
    if (last == page.entries) break;
    slice.present.total +=
        entries_with(slice.definitions, type.max_definition, type.max_definition);
    slice.values.skip_to(slice.present.total);
    slice.first = last;
  }
  if (member == 0)
    pages[number].rows = slice.rows.total, pages[number].continues_row = continues_row;
}

// A slot without a value is filled with zeros, so that all nulls tie.
__device__ void fill_slot(u8* slots, Index entry, Index width, Bytes value) {
  if (width == 8) ((u64*)slots)[entry] = value.word();
  else if (width == 4) ((u32*)slots)[entry] = value.word();
  else for (Index q = 0; q < width; q++) slots[entry * width + q] = value.size ? value.at[q] : 0;
}

extern "C" __global__ void decode_slices(const Slice* slices, Index count, Page* pages,
                                         Leaf* leaves) {
  if (team_number() >= count) return;
  Slice slice = slices[team_number()];
  auto& [number, start, rows, present, repetitions, definitions, values] = slice;
  const Page page = pages[number];
  const Leaf leaf = leaves[page.leaf];
  LeafType type = leaf.type;

  bool has_failed = false, has_nan = false;
  Outline with_previous = leaf.with_previous, with_next = leaf.with_next;
  with_previous.hash = with_next.hash = 0;
  Index stop = min(start + SLICE_ENTRIES, page.entries);
  for (Index first = start; first < stop; first += TEAM) {
    Index place = first + team_member(), entry = page.first_entry + place;
    bool exists = place < stop;
    u32 repetition = exists && type.max_repetition ? repetitions.at(place) : 0;
    u32 definition = exists && type.max_definition ? definitions.at(place) : 0;
    bool has_value = definition == type.max_definition;
    Index row = page.first_row + rows.next(exists && repetition == 0);
    Index value_place = present.next(exists && has_value);
    if (!exists) continue;
    has_failed |= repetition > type.max_repetition || definition > type.max_definition;
    has_failed |= definition < repetition;  // an item of a list that has none
    with_previous.add(row, repetition, definition), with_next.add(row, repetition, definition);

    u8 absence = type.max_definition - definition;
    if (type.max_repetition) {
      leaf.levels[2 * entry] = repetition, leaf.levels[2 * entry + 1] = absence;
      if (repetition == 0 && row < leaf.rows) leaf.begin_row(row, entry);
      if (entry + 1 == leaf.entries) leaf.begin_row(leaf.rows, leaf.entries);
    } else if (type.max_definition) {
      leaf.levels[entry] = absence;
    }
    if (leaf.nulls) leaf.nulls[entry] = !has_value;

    if (type.is_boolean) {
      leaf.slots[entry] = has_value && values.boolean_at(value_place);
      continue;
    }
    Bytes value = has_value ? values.at(value_place) : Bytes{};
    if (type.width) {
      fill_slot(leaf.slots, entry, type.width, value);
      has_nan |= type.order == FLOAT && type.is_nan(value.word());
    } else {
      leaf.addresses[entry] = Index(value.at), leaf.lengths[entry] = value.size;
      if (type.max_repetition) ((u32*)leaf.slots)[entry] = value.size;
    }
  }

  has_failed |= repetitions.input.has_failed || definitions.input.has_failed || values.has_failed();
  if (has_failed) pages[number].has_failed = true;
  if (has_nan) leaves[page.leaf].has_nan = true;
  if (with_previous.hash) atomicAdd(&leaves[page.leaf].with_previous.hash, with_previous.hash);
  if (with_next.hash) atomicAdd(&leaves[page.leaf].with_next.hash, with_next.hash);
  if (present.total < stop) leaves[page.leaf].has_nulls = true;
}

// Where the strings of each row of a repeated leaf begin, from where those of each entry do.
extern "C" __global__ void locate_strings(const Index* level_offsets, const Index* entry_offsets,
                                          Index size, Index* row_offsets) {
  if (Index row = thread_id(); row < size) row_offsets[row] = entry_offsets[level_offsets[row] / 2];
}
