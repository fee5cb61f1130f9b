"""Each module here is a suite, which the command finds by its file name.

It defines COMPARISONS or, to take its own measurements, `tables(repeat, max_rows)`, which yields Markdown.
"""
