// The columns of CSV and TSV.

const DELIMITERS = ["\t", ";", ",", "|"]; // as the service ranks them
const SAMPLE_ROWS = 200;
const TITLE_ROWS = 20;

export function delimitedColumns(text, format, options) {
  const usual = format === "tsv" ? "\t" : ",";
  const given = ["tab", "\\t"].includes(options.delimiter) ? "\t" : options.delimiter;
  const candidates = given ? [given] : format === "tsv" ? [usual] : DELIMITERS;
  const { delimiter, rows, width } = candidates
    .map((candidate) => readWith(text, candidate))
    .reduce((best, other) => (other.fit > best.fit ? other : best));
  if (!rows.length) return { columns: [], implied: {} };

  const implied = width > 1 && delimiter !== usual ? { delimiter } : {};
  if (options.header === false) {
    return { implied, columns: rows[0].cells.map((sample, i) => ({ name: `${i}`, sample })) };
  }
  const header = options.skip_rows === undefined ? headerRow(rows, width) : 0;
  if (header) implied.skip_rows = text.slice(0, rows[header].start).match(/\r\n?|\n/g).length;
  const samples = rows[header + 1]?.cells ?? [];
  return { implied, columns: rows[header].cells.map((name, i) => ({ name, sample: samples[i] })) };
}

/** The top rows, their usual width, and the share that have it, if it is more than one cell. */
function readWith(text, delimiter) {
  const rows = topRows(text, delimiter);
  const tally = new Map();
  for (const { cells } of rows) tally.set(cells.length, (tally.get(cells.length) ?? 0) + 1);
  const [width, times] = [...tally].reduce((a, b) => (b[1] >= a[1] ? b : a), [1, 0]);
  return { delimiter, rows, width, fit: width > 1 ? times / rows.length : 0 };
}

function topRows(text, delimiter) {
  const mark = `\\u${delimiter.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const cell = new RegExp(`(?: ?"((?:[^"]|"")*)")?([^${mark}\r\n]*)(${mark}|\r\n?|\n|$)`, "y");
  const rows = [];
  while (cell.lastIndex < text.length && rows.length < SAMPLE_ROWS) {
    const row = { start: cell.lastIndex, cells: [] };
    for (let end = delimiter; end === delimiter; ) {
      const [, quoted = "", plain, after] = cell.exec(text);
      row.cells.push(quoted.replaceAll('""', '"') + plain);
      end = after;
    }
    if (row.cells.length > 1 || row.cells[0].trim()) rows.push(row);
  }
  return rows;
}

/** The first row, unless it is a title: a lone cell, above a full row of names. */
function headerRow(rows, width) {
  const isTitle = ({ cells }) => cells.slice(1).every((cell) => !cell.trim());
  const isName = (cell) => /\p{L}/u.test(cell);
  const first = rows.slice(0, TITLE_ROWS).findIndex((row) => !isTitle(row));
  const cells = rows[first]?.cells;
  return first > 0 && cells.length === width && cells.every(isName) ? first : 0;
}
