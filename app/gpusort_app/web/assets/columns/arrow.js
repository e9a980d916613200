// The columns of an Arrow file or stream. Both begin with the schema, as a FlatBuffers message.

const CONTINUATION = 0xffffffff;
const [MESSAGE_HEADER, SCHEMA_FIELDS, FIELD_NAME] = [2, 1, 0];

export function arrowColumns(head) {
  const view = new DataView(head.buffer);
  const word = (at) => view.getUint32(at, true);
  const follow = (at) => at + word(at);

  /** Where the table, list or string lies that a table's field points to, or null. */
  function field(table, number) {
    const layout = table - view.getInt32(table, true);
    const entry = 4 + 2 * number;
    const offset = entry < view.getUint16(layout, true) && view.getUint16(layout + entry, true);
    return offset ? follow(table + offset) : null;
  }

  let start = 0; // a file has its magic and padding first
  while (word(start) !== CONTINUATION) start += 8;
  const fields = field(field(follow(start + 8), MESSAGE_HEADER), SCHEMA_FIELDS);
  return Array.from({ length: word(fields) }, (_, i) => {
    const name = field(follow(fields + 4 + 4 * i), FIELD_NAME);
    const text = name ? new Uint8Array(head.buffer, name + 4, word(name)) : undefined;
    return { name: new TextDecoder().decode(text) };
  });
}
