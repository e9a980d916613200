// The columns of CSV and TSV.

const DELIMITERS = ["\t", ";", ",", "|"]; // as the service ranks them
const SAMPLE_ROWS = 200;
const TITLE_ROWS = 20;
const EXCEL_DELIMITER = /^"?sep=([^"\r\n])"?[,;\t ]*(?:\r\n?|\n)/i;
const COMMENTS = /^(?:#[ #!][^\r\n]*|[\r\n])*/;
const QUOTED = {
  double: ' ?"((?:[^"]|"")*)"',
  backslash: ' ?"((?:[^"\\\\]|\\\\[^]|"")*)"',
  none: "()",
};

export function delimitedColumns(text, format, options) {
  const usual = format === "tsv" ? "\t" : ",";
  const [hint = "", hinted] = EXCEL_DELIMITER.exec(text) ?? [];
  const given = ["tab", "\\t"].includes(options.delimiter) ? "\t" : (options.delimiter ?? hinted);
  const start = hint.length + COMMENTS.exec(text.slice(hint.length))[0].length;
  const readings = (given ? [given] : DELIMITERS).map((own) => readWith(text, start, own, options));
  const { delimiter, rows, width } = readings
    // A file that is called TSV has another delimiter only if that divides all rows alike.
    .filter(({ fit }, i) => format !== "tsv" || i === 0 || (fit === 1 && !readings[0].fit))
    .reduce((best, other) => (other.fit > best.fit ? other : best));
  if (!rows.length) return { columns: [], implied: {} };

  const implied = width > 1 && delimiter !== usual ? { delimiter } : {};
  if (options.header === "false") {
    return { implied, columns: rows[0].cells.map((sample, i) => ({ name: `${i}`, sample })) };
  }
  const header = options.skip_rows === undefined ? headerRow(rows, width) : 0;
  if (header) implied.skip_rows = text.slice(0, rows[header].start).match(/\r\n?|\n/g).length;
  const [names, ...below] = rows.slice(header).map(({ cells }) => cells);
  if (haveLabels(names, below)) names.unshift("");
  return { implied, columns: names.map((name, i) => ({ name, sample: below[0]?.[i] })) };
}

/** The top rows, their usual width, and the share that have it, if it is more than one cell. */
function readWith(text, start, delimiter, { quote = "double" }) {
  let rows = topRows(text, start, delimiter, quote);
  if (delimiter === " " && new Set(rows.map(({ cells }) => cells.length)).size > 1) {
    rows = rows.map((row) => ({ ...row, cells: row.cells.filter(Boolean) })); // aligned columns
  }
  const tally = new Map();
  for (const { cells } of rows) tally.set(cells.length, (tally.get(cells.length) ?? 0) + 1);
  const [width, times] = [...tally].reduce((a, b) => (b[1] >= a[1] ? b : a), [1, 0]);
  return { delimiter, rows, width, fit: width > 1 ? times / rows.length : 0 };
}

function topRows(text, start, delimiter, quote) {
  const mark = `\\u${delimiter.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const quoted = delimiter === " " ? QUOTED[quote].replace(" ?", "") : QUOTED[quote];
  const cell = new RegExp(`(?:${quoted})?([^${mark}\r\n]*)(${mark}|\r\n?|\n|$)`, "y");
  const escape = quote === "backslash" ? /\\(["\\])|"(")/g : /"(")()/g;
  const rows = [];
  cell.lastIndex = start;
  while (cell.lastIndex < text.length && rows.length < SAMPLE_ROWS) {
    const row = { start: cell.lastIndex, cells: [] };
    for (let end = delimiter; end === delimiter; ) {
      const [, enclosed = "", plain, after] = cell.exec(text);
      row.cells.push(enclosed.replace(escape, "$1$2") + plain);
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

/** R gives the column of row labels no name. Other rows just end in a delimiter. */
function haveLabels(names, rows) {
  return rows.every((cells) => cells.length === names.length + 1) && rows.some((cells) => cells.at(-1).trim());
}
