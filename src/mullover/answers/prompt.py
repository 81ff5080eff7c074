"""A task and a question as chat turns, or as plain text for a base model."""

from collections.abc import Sequence

from mullover.answers.tasks import THINK, Task
from mullover.core.conversation import Conversation, Message

PLACEHOLDER = "{question}"
PLAIN_STOP = "\nQuestion:"


def chat_turns(task: Task, question: str) -> list[dict[str, str]]:
    """The worked examples come after a conversation's system messages, and before its turns."""
    task, messages = _parts(task, question)
    opening = next(index for index, message in enumerate(messages) if message.role != "system")
    worked = [Message(*turn) for pair in task.examples for turn in zip(("user", "assistant"), pair, strict=True)]
    turns = [message._asdict() for message in (*messages[:opening], *worked, *messages[opening:])]
    if task.instruction:  # in the first user turn, because not every chat template has a system role
        first = next(turn for turn in turns if turn["role"] == "user")
        first["content"] = f"{task.instruction}\n\n{first['content']}"
    return turns


def plain_prompt(task: Task, question: str) -> str:
    task = _parts(task, question)[0]
    worked = [f"Question: {example.question}\nSolution:\n{example.solution}" for example in task.examples]
    return "\n\n".join(filter(None, [task.instruction, *worked, f"Question: {question}\nSolution:\n"]))


def opens_thinking(prompt: str) -> bool:
    return prompt.rstrip().endswith(THINK)


def _parts(task: Task, question: str) -> tuple[Task, Sequence[Message]]:
    if isinstance(question, Conversation):
        return Task() if question.bare else task, question.messages
    return task, [Message("user", question)]
