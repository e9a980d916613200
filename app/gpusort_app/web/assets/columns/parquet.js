// The columns of a Parquet file, from the schema at the start of its footer.

const MOST_FOOTER_BYTES = 8 << 20; // the row groups that follow the schema are not needed
const SCHEMA = 2; // of FileMetaData
const [NAME, CHILD_COUNT] = [4, 5]; // of SchemaElement

export async function parquetColumns(file) {
  const tail = new DataView(await file.slice(-8).arrayBuffer());
  const start = file.size - 8 - tail.getUint32(0, true);
  if (start < 0 || tail.getUint32(4) !== 0x50415231) throw new Error("no footer"); // "PAR1"
  const footer = await file.slice(start, start + MOST_FOOTER_BYTES).arrayBuffer();

  // The tree of fields, depth first. Only the root's children are columns.
  const [, ...elements] = new CompactReader(footer).struct(SCHEMA)[SCHEMA];
  const columns = [];
  let descendants = 0;
  for (const element of elements) {
    if (descendants) descendants--;
    else columns.push({ name: element[NAME] });
    descendants += element[CHILD_COUNT] ?? 0;
  }
  return columns;
}

/** As much of Thrift's compact protocol as a schema uses. */
class CompactReader {
  #view;
  #at = 0;

  constructor(buffer) {
    this.#view = new DataView(buffer);
  }

  /** Its fields by their numbers, up to the one numbered `last`. */
  struct(last) {
    const fields = {};
    for (let number = 0, lead; number !== last && (lead = this.#byte()); ) {
      number = lead >> 4 ? number + (lead >> 4) : this.#signed();
      fields[number] = this.#value(lead & 15);
    }
    return fields;
  }

  #value(type) {
    if (type === 1 || type === 2) return type === 1;
    if (type === 3) return this.#byte();
    if (type >= 4 && type <= 6) return this.#signed();
    if (type === 8) return this.#text();
    if (type === 9) return this.#structs();
    if (type === 12) return this.struct();
    throw new Error(`Thrift type ${type} in a schema`);
  }

  #structs() {
    const short = this.#byte() >> 4;
    return Array.from({ length: short === 15 ? this.#unsigned() : short }, () => this.struct());
  }

  #text() {
    const length = this.#unsigned();
    this.#at += length;
    return new TextDecoder().decode(new Uint8Array(this.#view.buffer, this.#at - length, length));
  }

  #signed() {
    const zigzag = this.#unsigned();
    return zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2;
  }

  #unsigned() {
    const byte = this.#byte();
    return byte < 128 ? byte : byte - 128 + 128 * this.#unsigned();
  }

  #byte() {
    return this.#view.getUint8(this.#at++);
  }
}
