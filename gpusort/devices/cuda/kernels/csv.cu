// Delimited records. text/csv_scan.py has the rules, and cuda/text.py the steps.
#include "text.cuh"

enum Finding { IRREGULAR = 1, ESCAPED = 2 };
enum State { RECORD_START, CELL_START, SPACED, BARE, QUOTED, AFTER_QUOTE };

struct Dialect {
  const u32* steps;
  Index delimiter, newline;

  __device__ u32 next(u32 state, u8 byte) const { return steps[byte] >> 4 * state & 7; }

  __device__ Cursor without_end(Spans records, Index i) const {
    Cursor record(records, i);
    record.end--;
    record.end -= newline == '\n' && !record.is_done() && record.end[-1] == '\r';
    return record;
  }
};

// Blank lines are no records. A cell that runs over a line end, up to a quote that ends no cell,
// was left open.
extern "C" __global__ void check_records(Spans lines, Dialect dialect, u64* is_record,
                                         u64* report) {
  Index i = thread_id();
  if (i >= lines.size) return;
  Cursor line = dialect.without_end(lines, i), blank = line;
  if (line.peek() == ' ' || line.peek() == '\t')
    blank.skip([=](u8 c) { return c != dialect.delimiter && c != '\v' && is_ascii_space(c); });
  is_record[i] = !blank.is_done();

  bool spans_lines = false;
  for (u32 state = CELL_START; !line.is_done(); line.at++) {
    state = dialect.next(state, *line.at);
    if (state == BARE && spans_lines) return note(report, IRREGULAR);
    spans_lines = state >= QUOTED && (spans_lines || *line.at == dialect.newline);
  }
}

// A cell whose bytes are not its value is ESCAPED. With `spelt`, all values are written there, each
// in its cell's place. The empty cell is null.
extern "C" __global__ void find_cells(Spans records, Dialect dialect, Index column, Spans cells,
                                      u8* nulls, u8* spelt, u64* report) {
  Index i = thread_id();
  if (i >= records.size) return;
  Cursor rest = dialect.without_end(records, i), cell = rest;
  Index index = 0;
  for (u32 state = CELL_START; !rest.is_done(); rest.at++) {
    state = dialect.next(state, *rest.at);
    if (state != CELL_START) continue;
    if (index == column) break;
    index++, cell.at = rest.at + 1;
  }
  if (index < column) return note(report, IRREGULAR);
  cell.end = rest.at;

  bool is_spaced = cell.end - cell.at > 2 && cell.at[0] == ' ' && cell.at[1] == '"';
  bool is_quoted = cell.take('"'), is_closed = !cell.is_done() && cell.end[-1] == '"';
  cell.end -= (is_quoted || is_spaced) && is_closed;
  nulls[i] = cell.is_done();
  cells.set(i, cell.at, cell.end);
  if (!spelt) {
    if (is_quoted) cell.skip([](u8 c) { return c != '"'; });
    return note(report, is_spaced || (is_quoted && !cell.is_done()) ? ESCAPED : 0);
  }
  u8 *value = spelt + cells.starts[i], *end = value;
  if (is_spaced && is_closed) *end++ = ' ', cell.at += 2;
  while (!cell.is_done()) {
    *end++ = *cell.at++;
    if (end[-1] == '"' && (is_quoted || is_spaced)) cell.take('"');
  }
  cells.lengths[i] = end - value;
}
