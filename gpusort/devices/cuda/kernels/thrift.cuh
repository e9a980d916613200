// Enough of Thrift's compact protocol to read Parquet's footers and page headers.
#pragma once
#include "parquet.cuh"

struct Thrift : Input {
  enum Kind { STOP, TRUE, FALSE, I8, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT };

  struct Field {
    Index number = 0;
    int kind = STOP;
  };

  // Moves on to a struct's next field. Returns false at its end, which is where failed input is.
  __device__ bool next(Field& field) {
    u8 head = byte();
    field.kind = head & 15;
    if (field.kind == STOP) return false;
    field.number = head >> 4 ? field.number + (head >> 4) : int(signed_varint());
    return true;
  }

  __device__ Index integer(Field field) {
    if (field.kind != I32) fail();
    return int(signed_varint());
  }

  // A size or a number of things.
  __device__ Index count(Field field) {
    Index number = integer(field);
    if (number < 0) fail();
    return has_failed ? 0 : number;
  }

  // The same in 64 bits. Sums of them cannot overflow.
  __device__ Index large_count(Field field) {
    u64 number = signed_varint();
    if (field.kind != I64 || number >> 40) fail();
    return has_failed ? 0 : number;
  }

  // Returns how many there are in this list.
  __device__ Index begin_structs(Field field) {
    List list = begin_list();
    if (field.kind != LIST || (list.left && list.kind != STRUCT)) fail();
    return has_failed ? 0 : list.left;
  }

  // Parquet has no maps, and nests little. The host reads a file whose writer knows better.
  __device__ void skip(Field field) {
    constexpr int DEEPEST = 8;
    List around[DEEPEST];  // a struct is one without a kind
    int depth = 0;
    for (int kind = field.kind; !has_failed;) {
      if (kind == I16 || kind == I32 || kind == I64) varint();
      else if (kind == BINARY) take(varint());
      else if (kind == I8 || kind == DOUBLE) take(kind == I8 ? 1 : 8);
      else if (kind == STRUCT && depth < DEEPEST) around[depth++] = {};
      else if (kind == LIST && depth < DEEPEST) around[depth++] = begin_list();
      else if (kind != TRUE && kind != FALSE) fail();
      while (depth && (kind = next_kind(around[depth - 1])) == STOP) depth--;
      if (!depth) return;
    }
  }

 private:
  struct List {
    Index left;
    int kind;
  };

  __device__ List begin_list() {
    u8 head = byte();
    u64 size = head >> 4 == 15 ? varint() : head >> 4;
    int kind = head & 15;
    if (size > u64(rest.size) || (size && kind == STOP)) fail();
    // Only a field's head can hold a boolean. In a list it takes a byte.
    return {has_failed ? 0 : Index(size), kind <= FALSE ? I8 : kind};
  }

  __device__ int next_kind(List& list) {
    if (list.kind != STOP) return list.left-- > 0 ? list.kind : STOP;
    Field field;
    next(field);
    return field.kind;
  }

  __device__ u64 signed_varint() {
    u64 zigzag = varint();
    return zigzag >> 1 ^ -(zigzag & 1);
  }
};
