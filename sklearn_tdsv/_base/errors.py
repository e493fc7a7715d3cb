"""Errors that carry the position of the item at fault, so that callers can renumber them."""


class AudioError(ValueError):
    """Some recordings cannot be used.

    Parameters
    ----------
    problems : dict of int to str
        For the position of each bad recording in its batch, its name and what is wrong.
    """

    def __init__(self, problems: dict[int, str]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        lines = list(dict.fromkeys(self.problems.values()))
        heading = f"{len(lines)} recordings cannot be used: " if len(lines) > 1 else ""
        return heading + "; ".join(lines)
