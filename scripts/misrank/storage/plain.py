"""What rich lays out, as plain text for a file or a pipe."""

from rich.console import Console, RenderableType


def plain_text(layout: RenderableType) -> str:
    lines = Console(width=100_000).render_lines(layout, pad=False)  # so wide that nothing wraps
    return "\n".join("".join(segment.text for segment in line).rstrip() for line in lines)
