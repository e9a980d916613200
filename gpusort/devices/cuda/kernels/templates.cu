// Reads lines that follow a template, with a thread for each. text/templates.py has the rules.
#include "dates.cuh"
#include "lanes.cuh"
#include "text.cuh"

enum class Kind : Index { NOTHING, INTEGER, FLOAT, DAY, BOOLEAN, TEXT };
enum Finding { MISFIT = 1, ESCAPED = 2 };

constexpr int FLOAT_DIGITS = 15, FIRST_YEAR = 1700, LAST_YEAR = 2199;

struct Column {
  Kind kind;
  Index slot;  // among the results, or -1 if it is only checked
  Index name_start, name_size;
};

struct Template {
  const Column* columns;
  Index count;
  Index delimiter;  // 0 for JSON
  const u8* names;
};

// A text is its address and its length. JSON's keeps its quotes, and CSV's its doubled ones.
struct Value {
  u64 bits = 0;
  Index length = 0;
  bool is_null = true, is_escaped = false;
};

// Each slot has a word of room for each line, and narrower values fill only its start. The slots
// of texts come first, and only they have lengths.
struct Results {
  u64* values;
  u8* nulls;
  Index* lengths;
  Index rows;

  __device__ void set(const Column& column, Index row, Value value) const {
    Index first = column.slot * rows;
    nulls[first + row] = value.is_null;
    if (column.kind == Kind::DAY) ((u32*)(values + first))[row] = value.bits;
    else if (column.kind == Kind::BOOLEAN) ((u8*)(values + first))[row] = value.bits;
    else values[first + row] = value.bits;
    bool is_text = column.kind == Kind::TEXT || column.kind == Kind::NOTHING;
    if (is_text) lengths[first + row] = value.length;
  }
};

__device__ bool take_number(Cursor& line, Kind kind, u64& bits) {
  bool is_negative = line.take('-'), is_zero = line.peek() == '0';
  int count = 0;
  Index digits = 0, scale = 1;
  for (; count < (is_zero ? 1 : FLOAT_DIGITS) && is_digit(line.peek()); count++)
    digits = 10 * digits + *line.at++ - '0';
  if (!count) return false;
  if (kind == Kind::INTEGER) return bits = is_negative ? -digits : digits, true;
  if (line.take('.')) {
    for (; count < FLOAT_DIGITS && is_digit(line.peek()); count++)
      digits = 10 * digits + *line.at++ - '0', scale *= 10;
    if (scale == 1) return false;
  }
  // A double holds both exactly, so their quotient is the one nearest to the number.
  bits = __double_as_longlong(double(digits) / double(scale)) | u64(is_negative) << 63;
  return true;
}

__device__ bool take_day(Cursor& line, u64& bits) {
  Index year = line.take_digits(4, 4);
  if (year < FIRST_YEAR || year > LAST_YEAR || !line.take('-')) return false;
  Index month = line.take_digits(2, 2);
  if (!line.take('-')) return false;
  Index days = days_since_1970(year, month, line.take_digits(2, 2));
  return bits = days, days != NO_DAY;
}

__device__ bool take_plain(Cursor& line, Kind kind, u64& bits) {
  if (kind == Kind::DAY) return take_day(line, bits);
  if (kind == Kind::BOOLEAN) return (bits = line.take("true")) || line.take("false");
  return kind != Kind::NOTHING && take_number(line, kind, bits);
}

// One character of valid UTF-8, from a line that is not done.
__device__ bool take_character(Cursor& line) {
  u8 first = *line.at++;
  if (first < 0x80) return true;
  if (first < 0xC2 || first > 0xF4) return false;
  u8 low = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
  u8 high = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
  for (int left = 1 + (first >= 0xE0) + (first >= 0xF0); left; left--, low = 0x80, high = 0xBF) {
    if (line.peek() < low || line.peek() > high) return false;
    line.at++;
  }
  return true;
}

__device__ bool take_cell(Cursor& line, Kind kind, u8 delimiter, Value& value) {
  bool is_quoted = line.take('"');
  const u8* begin = line.at;
  if (kind == Kind::TEXT) {
    while (!line.is_done() && (is_quoted || line.peek() != delimiter)) {
      if (is_quoted && line.take("\"\"")) {
        value.is_escaped = true;
        continue;
      }
      u8 byte = line.peek();
      if (byte == '"') break;
      if (!byte || byte == '\r' || byte == '\n' || !take_character(line)) return false;
    }
    value.bits = u64(begin), value.length = line.at - begin;
  } else if (line.peek() == '-' || is_digit(line.peek())) {
    if (!take_plain(line, kind, value.bits)) return false;
  }
  value.is_null = line.at == begin;
  return !is_quoted || line.take('"');
}

// Four hex digits, or else -1.
__device__ int take_code_unit(Cursor& line) {
  int unit = 0;
  for (int place = 0; place < 4; place++, line.at++) {
    u8 byte = line.peek(), letter = (byte | 32) - 'a';
    if (!is_digit(byte) && letter >= 6) return -1;
    unit = 16 * unit + (is_digit(byte) ? byte - '0' : 10 + letter);
  }
  return unit;
}

// What follows a backslash. A surrogate must be the first of a pair.
__device__ bool take_escape(Cursor& line) {
  if (!line.take('u')) return line.take_any("\"\\/bfnrt");
  int unit = take_code_unit(line);
  if (unit < 0xD800 || unit > 0xDFFF) return unit >= 0;
  return unit < 0xDC00 && line.take("\\u") && take_code_unit(line) >> 10 == 0xDC00 >> 10;
}

__device__ bool take_json_value(Cursor& line, Kind kind, Value& value) {
  if (line.take("null")) return true;
  value.is_null = false;
  if (kind != Kind::TEXT) return take_plain(line, kind, value.bits);
  const u8* begin = line.at;
  if (!line.take('"')) return false;
  while (!line.take('"')) {
    if (line.peek() < ' ') return false;
    if (!(line.take('\\') ? take_escape(line) : take_character(line))) return false;
  }
  value.bits = u64(begin), value.length = line.at - begin;
  return true;
}

// With the mark before it and the colon after it. The line stays as it is if another name comes.
__device__ bool take_name(Cursor& line, bool is_first, const u8* name, Index size) {
  Cursor rest = line;
  if (!rest.take(is_first ? '{' : ',')) return false;
  if (!is_first) rest.take(' ');
  if (!rest.take('"')) return false;
  for (Index at = 0; at < size; at++)
    if (!rest.take(name[at])) return false;
  if (!rest.take("\":")) return false;
  rest.take(' ');
  line = rest;
  return true;
}

// Returns its Findings.
__device__ u64 read_line(Cursor line, Template form, Results results, Index row) {
  if (line.is_done() || *--line.end != '\n') return MISFIT;
  if (!line.is_done() && line.end[-1] == '\r') line.end--;
  u64 findings = 0;
  for (Index number = 0; number < form.count; number++) {
    Column column = form.columns[number];
    Value value;
    if (form.delimiter) {
      if (number && !line.take(u8(form.delimiter))) return MISFIT;
      if (!take_cell(line, column.kind, form.delimiter, value)) return MISFIT;
    } else if (take_name(line, !number, form.names + column.name_start, column.name_size)) {
      if (!take_json_value(line, column.kind, value)) return MISFIT;
    } else if (!number) {
      return MISFIT;
    }
    if (column.slot < 0) continue;
    results.set(column, row, value);
    if (value.is_escaped) findings = ESCAPED;
  }
  return (form.delimiter || line.take('}')) && line.is_done() ? findings : MISFIT;
}

extern "C" __global__ void read_lines(Lane lines, Template form, Results results, u64* report) {
  Index row = thread_id();
  if (row >= results.rows) return;
  Bytes line = lines[row];
  note(report, read_line(Cursor(line.at, line.size), form, results, row));
}

// In place, for CSV's cells, all of whose quotes are doubled.
extern "C" __global__ void halve_quotes(Spans cells) {
  Index i = thread_id();
  if (i >= cells.size) return;
  u8 *value = cells.data + cells.starts[i], *end = value;
  for (Cursor cell(cells, i); !cell.is_done(); cell.at += 1 + (end[-1] == '"')) *end++ = *cell.at;
  cells.lengths[i] = end - value;
}
