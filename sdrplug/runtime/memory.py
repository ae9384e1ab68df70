"""The limit on working memory."""

MEMORY_LIMIT = 8 * 2**30


def require_memory(n_floats: float, what: str, remedy: str) -> None:
    """Refuse work whose arrays would pass the limit, before they are allocated."""
    if 8 * n_floats > MEMORY_LIMIT:
        raise ValueError(
            f"{what} would need {8 * n_floats / 2**30:,.0f} GiB of memory, "
            f"and the limit is {MEMORY_LIMIT // 2**30} GiB. {remedy}"
        )
