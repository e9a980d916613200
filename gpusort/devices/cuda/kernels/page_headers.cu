// Finding the pages of Parquet's column chunks, a thread to a chunk. See pages/unpacking.py.
#include "thrift.cuh"

struct Chunk {
  Bytes data;
  Index entries, first_page;
  Index pages;  // found here; -1 if the chunk is not sound
};

struct Header {
  Index kind, stored_size, size, has_checksum, checksum;
  Index entries, encoding, repetition_encoding, definition_encoding;
  Index repetition_size, definition_size, is_compressed;  // of a second-version page
  const u8* body;
};

// The numbers are the fields of DataPageHeader, DictionaryPageHeader and DataPageHeaderV2.
__device__ void read_details(Thrift& input, Header& page, bool is_v2) {
  for (Thrift::Field field; input.next(field);) {
    bool is_integer = field.kind == Thrift::I32;
    if (field.number == 1) page.entries = input.count(field);
    else if (field.number == (is_v2 ? 4 : 2)) page.encoding = input.count(field);
    else if (!is_v2 && field.number == 3 && is_integer)
      page.definition_encoding = input.count(field);
    else if (!is_v2 && field.number == 4 && is_integer)
      page.repetition_encoding = input.count(field);
    else if (is_v2 && field.number == 5) page.definition_size = input.count(field);
    else if (is_v2 && field.number == 6) page.repetition_size = input.count(field);
    else if (is_v2 && field.number == 7 && field.kind == Thrift::FALSE) page.is_compressed = false;
    else input.skip(field);
  }
}

// And these are the fields of PageHeader.
__device__ Header read_header(Thrift& input) {
  Header page{};
  page.kind = page.stored_size = page.size = page.entries = page.encoding = -1;
  page.repetition_encoding = page.definition_encoding = RLE;
  page.is_compressed = true;
  Index details = 0;
  for (Thrift::Field field; input.next(field);) {
    bool is_details = field.number == 5 || field.number == 7 || field.number == 8;
    if (field.number == 1) page.kind = input.count(field);
    else if (field.number == 2) page.size = input.count(field);
    else if (field.number == 3) page.stored_size = input.count(field);
    else if (field.number == 4) page.has_checksum = true, page.checksum = u32(input.integer(field));
    else if (is_details && !details && field.kind == Thrift::STRUCT)
      details = field.number, read_details(input, page, details == 8);
    else input.skip(field);
  }
  Index kind = details == 5 ? DATA_PAGE : details == 7 ? DICTIONARY_PAGE : DATA_PAGE_V2;
  Index levels = page.repetition_size + page.definition_size;
  if (!details || page.kind != kind || page.entries < 0 || page.encoding < 0) input.fail();
  if (levels > page.size || levels > page.stored_size) input.fail();
  page.body = input.take(page.stored_size).at;
  return page;
}

// Without `headers`, the pages are only counted.
extern "C" __global__ void find_pages(Chunk* chunks, Index count, Header* headers) {
  if (thread_id() >= count) return;
  Chunk& chunk = chunks[thread_id()];
  Thrift input{{chunk.data}};
  Index pages = 0, left = chunk.entries;
  for (; left > 0 && !input.has_failed; pages++) {
    Header page = read_header(input);
    if (page.kind != DICTIONARY_PAGE) left -= page.entries;
    else if (pages) input.fail();
    if (headers) headers[chunk.first_page + pages] = page;
  }
  chunk.pages = left || input.has_failed ? -1 : pages;
}
