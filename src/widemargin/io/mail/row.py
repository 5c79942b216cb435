"""Read one message that Python holds as a row, by the parser that reads files."""

from email.errors import MessageError
from email.message import Message
from email.policy import compat32

from widemargin.core.exceptions import InputError
from widemargin.io.mail import TEXT_COLUMNS
from widemargin.io.mail.message import input_texts, parse_message, split_messages
from widemargin.io.values import without_surrogates

_SOURCE_NAME = "The row"


def message_as_row(row: object) -> object:
    """Return a string, bytes or a `Message` as a dict of its texts, and any other row as it is.

    >>> message_as_row("Subject: Lunch\\n\\nAt noon?")
    {'sender': None, 'subject': 'Lunch', 'body': 'At noon?'}
    """
    if isinstance(row, Message):
        row = _serialized(row)
    if isinstance(row, str):
        if ":" not in row:  # it has no headers, and parsing takes far longer than scoring
            return dict.fromkeys(TEXT_COLUMNS) | {"body": row}
        row = _encoded(row)
    if not isinstance(row, bytes | bytearray):
        return row
    messages = split_messages(_SOURCE_NAME, iter([bytes(row)]))
    _, content = next(messages, ("", b""))
    if next(messages, None):
        raise InputError(f"{_SOURCE_NAME} is an mbox of several messages. Give predict its path.")
    return input_texts(*parse_message(content, _SOURCE_NAME, None))


def _serialized(message: Message) -> bytes | str:
    """Return a message's source. Only compat32 leaves the bytes of its headers as they were."""
    policy = compat32.clone(max_line_length=None)
    try:
        try:
            return message.as_bytes(policy=policy)
        except UnicodeEncodeError:  # it was parsed from a string that is not ASCII
            return message.as_string(policy=policy)
    except (MessageError, ValueError, LookupError, RecursionError) as error:
        raise InputError(
            f"{_SOURCE_NAME} is a message that the email package cannot write out: {error}. "
            "Give the bytes that it was parsed from."
        ) from None


def _encoded(text: str) -> bytes:
    """Return UTF-8, with any bytes that decoding had escaped as they were."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return without_surrogates(text).encode()
