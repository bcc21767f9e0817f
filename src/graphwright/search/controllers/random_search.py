"""Random search (PFGNAS-R)."""

from graphwright.search.controllers.base import Controller, Proposal, Stop


class RandomController(Controller):
    """Draws candidates uniformly, without replacement."""

    def _propose(self, count: int, stop: Stop) -> list[Proposal]:
        return [self._claim(self._draw_new(), "random") for _ in range(count)]
