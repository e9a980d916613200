"""Results in another format than the input's, or with only some of a text's columns.

The sort moves rows as the input has them. Only then does a `Source` divide them into columns, and
a writer makes the target's bytes of those. No value changes on the way: one that the target cannot
hold is written as JSON text, or refused with its place.
"""
