"""One module for each part of docs/performance.md.

A section's docstring says what it times, and its `measure(options: Options) -> str` returns Markdown.
`--record` puts that between the page's lines `<!-- peers: NAME -->` and `<!-- end -->`.
"""
