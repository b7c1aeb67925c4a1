"""What a command tells the user."""

import sys

WARNING = "Warning: "


class Notes:
    """Messages go to standard error at once, each one once, and are kept for the report."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, message: str) -> None:
        if message and message not in self.messages:
            self.messages.append(message)
            print(message, file=sys.stderr)

    def explain(self, explanation: str) -> None:
        """Less what a warning has said already."""
        for message in self.messages:
            if message.startswith(WARNING):
                explanation = explanation.replace(message.removeprefix(WARNING), "")
        self.add(" ".join(explanation.split()))
