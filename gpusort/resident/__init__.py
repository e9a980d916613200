"""Rows that lie in a GPU's memory, where they are found, parsed, ranked and gathered.

The formats say what a file means. The modules here do the same for what is common, and leave the
rest, with every complaint about the input, to the formats.
"""
