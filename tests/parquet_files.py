"""Looking into Parquet footers, and making those that no writer at hand makes."""

import duckdb
import pyarrow.parquet as pq

from gpusort.formats.input import Input
from gpusort.formats.parquet import thrift
from gpusort.formats.parquet.file_parts import framed
from gpusort.formats.parquet.page_input import ChunkPages
from gpusort.formats.parquet.schema import NAME, tree_of

SCHEMA, GROUPS, KEY_VALUES = 2, 4, 5


def sql(query):
    with duckdb.connect(config={"threads": 1}) as connection:
        return connection.execute(query).fetchall()


def footer_start(data):
    return len(data) - 8 - int.from_bytes(data[-8:-4], "little")


def footer_of(path):
    data = path.read_bytes()
    return thrift.decode(data[footer_start(data) : -8])


def put_footer(path, footer):
    data = path.read_bytes()
    path.write_bytes(data[: footer_start(data)] + framed(thrift.encode(footer)))


def root_of(path):
    return tree_of(footer_of(path)[SCHEMA])


def column_of(path, name):
    return next(node for node in root_of(path).children if node.name == name.encode())


def chunk_metadata(footer):
    """For each row group, that of each chunk."""
    groups = (group.content[1].content for group in footer[GROUPS].content)
    return [[column.content[3].content for column in group] for group in groups]


def change_column(path, name, change):
    """The new node must have the same leaves and levels."""
    footer, root = footer_of(path), root_of(path)
    root = root.with_children([change(c) if c.name == name.encode() else c for c in root.children])
    footer[SCHEMA] = thrift.list_of(root.elements())
    paths = [own for column in root.children for own in column.paths()]
    for group in chunk_metadata(footer):
        for metadata, nodes in zip(group, paths, strict=True):
            metadata[1] = thrift.i32(nodes[-1].physical)
            metadata[3] = thrift.list_of([node.element[NAME] for node in nodes])
            metadata.pop(12, None)  # the statistics, whose order may be another now
    put_footer(path, footer)


def chunks_of(path, group=0):
    metadata = pq.read_metadata(path).row_group(group)
    return {own.path_in_schema: own for own in map(metadata.column, range(metadata.num_columns))}


def pages_of(path, chunk):
    return ChunkPages(Input(path, path.name), chunk).headers()


def page_index(path, leaf, group=0):
    """The column index or None, and the offset and first row of each page by the offset index."""
    data, entry = path.read_bytes(), footer_of(path)[GROUPS].content[group].content[1].content[leaf]

    def section(field):
        start, size = (entry.content[own].content for own in (field, field + 1))
        return thrift.decode(data[start : start + size])

    pages = [own.content for own in section(4)[1].content]
    return section(6) if 6 in entry.content else None, [
        tuple(page[field].content for field in (1, 2, 3)) for page in pages
    ]


def check_offset_index(path, leaf, group=0):
    """It must lead to the data pages of a flat column. Returns their number."""
    chunk = pq.read_metadata(path).row_group(group).column(leaf)
    pages, row = [page for page in pages_of(path, chunk) if page.kind != 2], 0
    for page, (offset, size, first) in zip(pages, page_index(path, leaf, group)[1], strict=True):
        assert (offset + size, first) == (page.offset + page.stored_bytes, row)
        assert thrift.decode_from(path.read_bytes(), offset)[1] == page.offset
        row += page.values
    return len(pages)


def bloom_excludes(path, column, value):
    """For each row group."""
    found = sql(f"from parquet_bloom_probe('{path}', '{column}', {value!r}) order by row_group_id")
    return [row[-1] for row in found]
