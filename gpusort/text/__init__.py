"""What text means: its records, their cells, and the types of its keys.

These parsers are the definition, and word every complaint about a text. A GPU has its own for the
usual spellings, and hands back whatever it is not sure of.
"""
