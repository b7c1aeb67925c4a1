"""What a command tells the user."""

import sys

WARNING = "Warning: "


class Notes:
    """Messages go to standard error at once, each one once, and are kept for the report."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, message: str) -> None:
        if message and not {message, message.removeprefix(WARNING)} & set(self.messages):
            self.messages.append(message)
            print(message, file=sys.stderr)

    def explain(self, explanation: str) -> None:
        """Less what a warning has said already."""
        for message in self.messages:
            said = message.removeprefix(WARNING).partition(" Check them;")[0]
            explanation = explanation.replace(said, "")
        self.add(" ".join(explanation.split()))
