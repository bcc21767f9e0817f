"""What loading tells the user."""

from dataclasses import dataclass, field


@dataclass
class Notes:
    """Sentences on what loading counted, dropped or guessed.

    Attributes:
        sentences: all of them, in order.
        warnings: those among them that put the result in doubt.
    """

    sentences: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, *sentences: str) -> None:
        self.sentences += sentences

    def warn(self, sentence: str) -> None:
        self.sentences.append(sentence)
        self.warnings.append(sentence)

    def extend(self, other: "Notes") -> None:
        self.sentences += other.sentences
        self.warnings += other.warnings

    def copy(self) -> "Notes":
        return Notes(list(self.sentences), list(self.warnings))
