// Checks JSON objects and finds their members. cuda/text.py has the steps.
#include "text.cuh"

// From STRING to NESTED, these are the Tokens of text/plain.py.
enum Finding {
  IRREGULAR = 1, ESCAPED = 2, STRING = 4, NUMBER = 8, BOOLEAN = 16, NESTED = 32, NOTHING = 64
};

constexpr int MOST_DEPTH = 64;  // the brackets that are open, as bits of a word

__device__ inline bool is_space(u8 c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

// The four hexadecimal digits of an escape, or else -1.
__device__ int take_code(Cursor& json) {
  int code = 0;
  for (int q = 0; q < 4; q++, json.at++) {
    u8 byte = json.peek(), letter = (byte | 32) - 'a';
    if (!is_digit(byte) && letter >= 6) return -1;
    code = 16 * code + (is_digit(byte) ? byte - '0' : letter + 10);
  }
  return code;
}

// What the byte after a backslash stands for, or else 0.
__device__ u8 meaning(u8 c) {
  if (c == '"' || c == '\\' || c == '/') return c;
  return c == 'b' ? 8 : c == 'f' ? 12 : c == 'n' ? 10 : c == 'r' ? 13 : c == 't' ? 9 : 0;
}

// After its first quote.
__device__ u64 take_string(Cursor& json) {
  for (u64 found = STRING;; found |= ESCAPED) {
    json.skip([](u8 c) { return c >= ' ' && c != '"' && c != '\\'; });
    if (json.take('"')) return found;
    if (!json.take('\\')) return IRREGULAR;
    if (meaning(json.peek())) json.at++;
    else if (!json.take('u') || take_code(json) < 0) return IRREGULAR;
  }
}

__device__ u64 take_scalar(Cursor& json) {
  auto digits = [&] { return json.skip([](u8 c) { return is_digit(c); }) > 0; };
  if (json.take('"')) return take_string(json);
  if (json.take("null")) return NOTHING;
  if (json.take("true") || json.take("false")) return BOOLEAN;
  if (json.take("NaN")) return NUMBER;  // as Python writes it
  json.take('-');
  if (json.take("Infinity")) return NUMBER;
  if (!(json.take('0') || digits()) || (json.take('.') && !digits())) return IRREGULAR;
  if (!json.take('e') && !json.take('E')) return NUMBER;
  json.take('+') || json.take('-');
  return digits() ? NUMBER : IRREGULAR;
}

// Checks one object, and leaves in `value` the last of its members that has this name, if any.
__device__ u64 find_member(Cursor json, const u8* name, Index name_size, Cursor& value) {
  auto take = [&](u8 mark) { return json.skip([](u8 c) { return is_space(c); }), json.take(mark); };
  if (!take('{')) return IRREGULAR;
  u64 found = 0, objects = 1;
  for (int depth = 1, is_first = true; depth;) {
    if (take(objects & 1 ? '}' : ']')) {
      depth--, objects >>= 1, is_first = false;
      continue;
    }
    if (!is_first && !take(',')) return IRREGULAR;
    bool is_wanted = false;
    if (objects & 1) {
      if (!take('"')) return IRREGULAR;
      const u8* own = json.at;
      u64 kind = take_string(json);
      bool may_be_wanted = name && depth == 1;
      if (kind == IRREGULAR || (may_be_wanted && kind & ESCAPED)) return IRREGULAR;
      is_wanted = may_be_wanted && json.at - 1 - own == name_size;
      for (Index q = 0; is_wanted && q < name_size; q++) is_wanted = own[q] == name[q];
      if (!take(':')) return IRREGULAR;
    }
    bool is_object = take('{');
    if ((is_first = is_object || take('['))) {
      if (is_wanted || ++depth > MOST_DEPTH) return IRREGULAR;
      objects = objects << 1 | is_object;
      continue;
    }
    const u8* begin = json.at;
    u64 kind = take_scalar(json);
    if (kind == IRREGULAR) return IRREGULAR;
    if (is_wanted) found = kind, value.at = begin, value.end = json.at;
  }
  json.skip([](u8 c) { return is_space(c); });
  return json.is_done() ? found : IRREGULAR;
}

// Writes a valid string's UTF-8, which is never longer, and returns its end.
__device__ u8* unescape(Cursor string, u8* end) {
  while (!string.is_done()) {
    if (!string.take('\\')) *end++ = *string.at++;
    else if (!string.take('u')) *end++ = meaning(*string.at++);
    else {
      int code = take_code(string);
      Cursor ahead = string;
      if (code >> 10 == 0xD800 >> 10 && ahead.take("\\u"))
        if (int low = take_code(ahead); low >> 10 == 0xDC00 >> 10)
          code = 0x10000 + ((code & 1023) << 10 | low & 1023), string = ahead;
      int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
      *end++ = (more ? 0xFF80 >> more : 0) | code >> 6 * more;
      while (more--) *end++ = 0x80 | code >> 6 * more & 63;
    }
  }
  return end;
}

// For a job without keys, such as a shuffle.
extern "C" __global__ void check_records(Spans records, u64* report) {
  Index i = thread_id();
  if (i >= records.size) return;
  Cursor record(records, i);
  note(report, find_member(record, nullptr, 0, record) & IRREGULAR);
}

// A cell is the member's token, as it is written.
extern "C" __global__ void find_cells(Spans records, const u8* name, Index name_size, Spans cells,
                                      u8* nulls, u64* report) {
  Index i = thread_id();
  if (i >= records.size) return;
  Cursor token(records, i);
  u64 found = find_member(token, name, name_size, token);
  note(report, found & IRREGULAR);
  if ((nulls[i] = !(found & (STRING | NUMBER | BOOLEAN)))) token.end = token.at;
  cells.set(i, token.at, token.end);
}

// Writes what each valid token stands for in its place in `spelt`, and shortens its span to that.
extern "C" __global__ void unquote(Spans tokens, u8* spelt, u64* report) {
  Index i = thread_id();
  if (i >= tokens.size) return;
  Cursor token(tokens, i);
  if (token.is_done()) return;
  u8 first = token.peek(), *value = spelt + tokens.starts[i];
  if (first == '"') token.at++, token.end--;
  tokens.lengths[i] = unescape(token, value) - value;
  bool is_boolean = first == 't' || first == 'f', is_nested = first == '[' || first == '{';
  note(report, first == '"' ? STRING : is_boolean ? BOOLEAN : is_nested ? NESTED : NUMBER);
}

// Says which spans are not blank and, if it `trims`, takes the spaces from round them.
extern "C" __global__ void check_filled(Spans spans, Index trims, u64* is_filled) {
  Index i = thread_id();
  if (i >= spans.size) return;
  Cursor span(spans, i);
  span.trim([](u8 c) { return is_space(c); });
  is_filled[i] = !span.is_done();
  if (trims) spans.set(i, span.at, span.end);
}

// `stops` lie after the brackets and commas that are outside strings.
extern "C" __global__ void step_depths(const u8* data, const Index* stops, Index size,
                                       Index* steps) {
  if (Index i = thread_id(); i < size) {
    u8 mark = data[stops[i] - 1];
    steps[i] = mark == ',' ? 0 : mark == '[' || mark == '{' ? 1 : -1;
  }
}

// The array's own brackets and commas. Only the last may close it.
extern "C" __global__ void mark_borders(const Index* depths, Index size, u64* is_border,
                                        u64* report) {
  Index i = thread_id();
  if (i >= size) return;
  is_border[i] = depths[i] + depths[i + 1] <= 2;
  if ((depths[i + 1] == 0) != (i + 1 == size)) note(report, IRREGULAR);
}
