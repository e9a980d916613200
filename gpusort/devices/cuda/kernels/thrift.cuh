// Enough of Thrift's compact protocol to read Parquet's page headers.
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

  // Page headers hold no lists or maps. The host reads a file whose writer has added some.
  __device__ void skip(Field field) {
    for (Index depth = 0;;) {
      if (field.kind == STRUCT) depth++;
      else if (field.kind == I16 || field.kind == I32 || field.kind == I64) varint();
      else if (field.kind == BINARY) take(varint());
      else if (field.kind == I8) take(1);
      else if (field.kind == DOUBLE) take(8);
      else if (field.kind != TRUE && field.kind != FALSE) fail();
      while (depth && !next(field)) depth--;
      if (!depth) return;
    }
  }

 private:
  __device__ u64 signed_varint() {
    u64 zigzag = varint();
    return zigzag >> 1 ^ -(zigzag & 1);
  }
};
