"""Where a transformer's tokens are read on their way through it."""


def tapped_blocks(depth: int) -> tuple[int, int]:
    """The blocks whose input is read, after their own first norm. Half-way, tokens still see print and texture."""
    return depth // 2, 3 * depth // 4
