// The columns of a .npy file, from its header: a matrix's, or a structured array's fields.

const MOST_COLUMNS = 10_000;
const TOKEN = /'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[()[\]]/g;

export function npyColumns(head) {
  const view = new DataView(head.buffer);
  const version = head[6];
  const [start, size] = version === 1 ? [10, view.getUint16(8, true)] : [12, view.getUint32(8, true)];
  const header = new TextDecoder(version < 3 ? "latin1" : "utf-8").decode(head.slice(start, start + size));

  if (/'descr':\s*\[/.test(header)) return fieldNames(header).map((name) => ({ name }));
  const width = /'shape':\s*\(\d+,\s*(\d+)\s*\)/.exec(header)?.[1] ?? 0;
  return Array.from({ length: Math.min(width, MOST_COLUMNS) }, (_, i) => ({ name: `${i}` }));
}

/** From a Python list such as [('day', '<M8[D]'), ('', '|V4')], where '' is padding. */
function fieldNames(header) {
  const names = [];
  let depth = 0;
  let previous;
  for (const [token] of header.matchAll(TOKEN)) {
    if ("([".includes(token)) depth++;
    else if (")]".includes(token)) depth--;
    else if (depth === 2 && previous === "(") names.push(token.slice(1, -1).replace(/\\(['\\])/g, "$1"));
    previous = token;
  }
  return names.filter(Boolean);
}
