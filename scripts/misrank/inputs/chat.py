"""From a conversation to the text that a chat model reads, through the model's own template."""

import re
from collections.abc import Sequence

from misrank.core.errors import MisrankError
from misrank.inputs.prompt_file import Message, UnusableError
from misrank.models.architecture import Architecture

ROLES = {"system", "developer", "user", "assistant", "tool"}
# Some templates write today's date, and a result would then change overnight. This is Llama 3's.
_FIXED_DATE = (
    "{% macro strftime_now(format) %}{{ format | replace('%d', '26') | replace('%m', '07') "
    "| replace('%b', 'Jul') | replace('%B', 'July') | replace('%Y', '2024') }}{% endmacro +%}"
)


def chat_text(messages: Sequence[Message], architecture: Architecture) -> str:
    """It ends where the assistant begins, or within a last turn that is the assistant's."""
    if not (template := architecture.chat_template):
        raise MisrankError(
            "The model has no chat template, so it can't read a conversation. Take a chat model, "
            "or give plain text and leave out `chat`."
        )
    # It runs a template in Jinja's sandbox, on plain data alone. Importing it takes seconds.
    from jinja2.exceptions import SecurityError, TemplateSyntaxError
    from transformers.utils.chat_template_utils import render_jinja_template

    is_continued = messages[-1].role == "assistant"
    try:
        (text,), _ = render_jinja_template(
            conversations=[[message._asdict() for message in messages]],
            chat_template=_FIXED_DATE + template if "strftime_now" in template else template,
            continue_final_message=is_continued,
            add_generation_prompt=not is_continued,
            **dict(architecture.special_tokens),
        )
    except (SecurityError, TemplateSyntaxError) as error:
        raise MisrankError(
            f"The model's chat template is damaged, or tries to run code ({_cause(error)}). Take "
            "another model, or give the prompts as plain text."
        ) from None
    except Exception as error:  # a template can raise anything
        raise UnusableError(
            f"the model's chat template refuses it ({_cause(error)}). Correct its messages."
        ) from None
    return str(text)


def ends_in_answer(messages: Sequence[Message], answers: Sequence[str]) -> bool:
    """As the last turn of data for fine-tuning does."""
    if not messages or messages[-1].role != "assistant":
        return False
    endings = (rf"(?<!\w){re.escape(answer.strip())}[.!]?\s*$" for answer in answers)
    return any(re.search(ending, messages[-1].content) for ending in endings)


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:120]
