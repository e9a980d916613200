// The ways in which a key may compare, by their modifiers.

const TEXT_TYPES = { text: "As text", number: "As numbers", date: "As dates" };
const COLLATIONS = {
  nocase: "Ignoring case",
  natural: "Natural: 2 before 10",
  "natural:nocase": "Natural, ignoring case",
  size: "As sizes: 900K before 10M",
  length: "By length",
};
const TYPE_ORDERS = { text: "as text", number: "as numbers", date: "as dates", size: "as sizes" };

export const COMPARISONS = { ...TEXT_TYPES, ...COLLATIONS };

/** How a column of this type sorts if its key does not say. */
export const usualOrder = (type) => TYPE_ORDERS[type] ?? `as ${type}`;

/** `type` is the preview's, if that has the column. */
export function comparisonChoices(type, isText) {
  const automatic = type ? `Automatic: ${usualOrder(type)}` : "Automatic";
  return { "": automatic, ...(isText ? COMPARISONS : COLLATIONS) };
}
