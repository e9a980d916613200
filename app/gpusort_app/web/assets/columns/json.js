// The columns of JSON records: an object's members, an array's positions, or 0 for a lone value.
// `JSON.parse` will not do: the text is cut off, and may hold NaN.

const TOKEN = /"(?:[^"\\]|\\.)*"|[{}[\],:]|[^\s{}[\],:"]+|"/g;

/** Records lie `depth` brackets deep: 1 in a JSON array, and 0 in JSON Lines. */
export function jsonColumns(text, depth) {
  const samples = new Map();
  const open = [];
  let name, position, previous;
  for (const [token] of text.matchAll(TOKEN)) {
    if (token === '"') break; // the string in which the text is cut off
    const isOpening = token === "{" || token === "[";
    if (token === "}" || token === "]") open.pop();
    else if (token === "," || token === ":") name = previous;
    else if (open.length === depth) {
      position = 0;
      if (!isOpening) note("0", token);
    } else if (open.length === depth + 1) {
      if (open.at(-1) === "[") note(`${position++}`, token);
      else if (previous === ":") note(JSON.parse(name), token);
    }
    if (isOpening) open.push(token);
    previous = token;
  }
  return [...samples].map(([name, sample]) => ({ name, sample }));

  function note(column, token) {
    if (samples.has(column)) return;
    const nested = token === "{" ? "{…}" : token === "[" && "[…]";
    samples.set(column, nested || (token.startsWith('"') ? JSON.parse(token) : token));
  }
}
