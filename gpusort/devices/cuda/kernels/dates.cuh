// Reads plain dates. text/plain_dates.py has their patterns, and does the same.
#pragma once
#include "text.cuh"

constexpr Index DAY = 86'400, NO_DAY = -1'000'000'000;

enum DateMark { TIME = 1, DOTS = 2, SLASHES = 4, DAY_FIRST = 8, MONTH_FIRST = 16, TWO_WAYS = 32 };

struct DateRules {
  Index is_month_first, first_year;
};

// A date's parts, as they are written. One that is faulty is -1.
struct Calendar {
  Index year = -1, month = -1, day = -1;
  bool has_short_year = false;
  u64 marks = 0;
};

struct Date {
  Index seconds = 0, short_year = -1;
  Fraction fraction = {};
  u64 marks = 0;
};

// Counted in years that begin in March, from long before year 0.
__device__ inline Index day_number(Index year, Index month, Index day) {
  year += 400 - (month < 3);
  return 365 * year + year / 4 - year / 100 + year / 400 + (153 * ((month + 9) % 12) + 2) / 5 + day;
}

// Or else NO_DAY, if there is no such date.
__device__ inline Index days_since_1970(Index year, Index month, Index day) {
  if (year < 0 || month < 1 || month > 12 || day < 1) return NO_DAY;
  Index days = day_number(year, month, day);
  if (days >= day_number(year + month / 12, month % 12 + 1, 1)) return NO_DAY;
  return days - day_number(1970, 1, 1);
}

// The number of a month that has its three English letters, or else -1.
__device__ inline Index take_month_name(Cursor& cell) {
  if (cell.end - cell.at < 3) return -1;
  const char* name = "janfebmaraprmayjunjulaugsepoctnovdec";
  for (int month = 1; month <= 12; month++, name += 3)
    if ((cell.at[0] | 32) == name[0] && (cell.at[1] | 32) == name[1] &&
        (cell.at[2] | 32) == name[2])
      return cell.at += 3, month;
  return -1;
}

// Of four digits or, if it `may_be_short`, of two.
__device__ inline void take_year(Cursor& cell, bool may_be_short, Calendar& date) {
  const u8* begin = cell.at;
  Index year = cell.take_digits(2, 4), digits = cell.at - begin;
  date.has_short_year = digits == 2;
  date.year = digits == 4 || (digits == 2 && may_be_short) ? year : -1;
}

// A date with SLASHES is taken with its day first.
__device__ inline Calendar take_calendar(Cursor& cell) {
  Calendar date;
  const u8* begin = cell.at;
  if (!is_digit(cell.peek())) {  // Mar 15, 1995
    if ((date.month = take_month_name(cell)) < 0 || !cell.take(' ')) return {};
    date.day = cell.take_digits(1, 2);
    cell.take(',');
    if (cell.take(' ')) take_year(cell, false, date);
    return date;
  }
  Index first = cell.take_digits(1, 4), digits = cell.at - begin;
  if (digits == 4) {  // 1995-03-15
    date.year = first;
    if (cell.take_any("-/.")) date.month = cell.take_digits(1, 2);
    if (cell.take_any("-/.")) date.day = cell.take_digits(1, 2);
    return date;
  }
  if (digits == 3) return {};
  date.day = first;
  if (cell.take('.')) {  // 15.03.1995 and 15.03.95, but 1.3.95 may be a version
    date.marks = DOTS, date.month = cell.take_digits(1, 2);
    if (cell.take('.')) take_year(cell, cell.at - begin == 6, date);
    return date;
  }
  bool is_spaced = cell.take(' ');
  if (!is_spaced && !cell.take_any("-/")) return {};
  if (!is_spaced && is_digit(cell.peek())) {  // 15/03/1995
    date.marks = SLASHES, date.month = cell.take_digits(1, 2);
    if (cell.take_any("-/")) take_year(cell, true, date);
  } else {  // 15-Mar-1995
    date.month = take_month_name(cell);
    if (cell.take_any("-/ ")) take_year(cell, true, date);
  }
  return date;
}

// Two digits below `limit`.
__device__ inline bool take_pair(Cursor& cell, int limit, Index& number) {
  number = cell.take_digits(2, 2);
  return number >= 0 && number < limit;
}

// All that is left of a cell after its time. It is the minutes east of UTC.
__device__ inline bool read_zone(Cursor cell, Index& offset) {
  if (cell.is_done()) return true;
  cell.take(' ');
  if (cell.take('Z') || cell.take("UTC")) return cell.is_done();
  Index east = cell.take('+') ? 1 : cell.take('-') ? -1 : 0, hours, minutes = 0;
  if (!east || !take_pair(cell, 24, hours)) return false;
  if ((cell.take(':') || !cell.is_done()) && !take_pair(cell, 60, minutes)) return false;
  offset = east * (60 * hours + minutes);
  return cell.is_done();
}

// All that is left of a cell, as the seconds since midnight in UTC.
__device__ inline bool read_time(Cursor cell, Date& date) {
  Index hour = cell.take_digits(1, 2), minute, second = 0, offset = 0;
  if (hour < 0 || hour > 23 || !cell.take(':') || !take_pair(cell, 60, minute)) return false;
  if (cell.take(':')) {
    if (!take_pair(cell, 60, second)) return false;
    if (cell.take('.') && !cell.take_fraction(9, date.fraction)) return false;
  }
  bool is_pm = cell.take("pm", 32) || cell.take(" pm", 32);
  if (is_pm || cell.take("am", 32) || cell.take(" am", 32)) {
    if (hour > 12) return false;
    hour = hour % 12 + 12 * is_pm;
  }
  if (!read_zone(cell, offset)) return false;
  date.seconds = 60 * (60 * hour + minute - offset) + second;
  return true;
}

__device__ inline bool read_date(Cursor cell, DateRules rules, Date& date) {
  Calendar written = take_calendar(cell);
  Index year = written.year;
  if (year < 0) return false;
  if (written.has_short_year) {
    date.short_year = year;
    year = rules.first_year + (year + 100 - rules.first_year % 100) % 100;
  }
  Index days = days_since_1970(year, written.month, written.day);
  date.marks = written.marks;
  if (written.marks & SLASHES) {
    Index by_day = days, by_month = days_since_1970(year, written.day, written.month);
    if (by_day == NO_DAY) date.marks |= MONTH_FIRST;
    else if (by_month == NO_DAY) date.marks |= DAY_FIRST;
    else if (by_day != by_month) date.marks |= TWO_WAYS;
    if (by_day == NO_DAY || (rules.is_month_first && by_month != NO_DAY)) days = by_month;
  }
  if (days == NO_DAY) return false;
  if (!cell.is_done()) {
    if (!cell.take_any("T ") || !read_time(cell, date)) return false;
    date.marks |= TIME;
  }
  date.seconds += days * DAY;
  return true;
}
