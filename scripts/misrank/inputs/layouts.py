"""The fields of a prompt file, and the keys under which each tool keeps them."""

from typing import Literal

Answers = Literal["auto", "as_typed", "greater_than"]  # how they are read
MOST_LOOKED_ON = 150  # validation prompts of `examine`, unless a file's `split` marks more

TEXT_FIELDS = ("prompt", "donor", "answer", "wrong_answer")
# The keys that give those four. A file takes the first layout whose prompt it has.
LAYOUTS = [
    ("prompt clean", "donor corrupted corrupt", "answer answers", "wrong_answer wrong_answers"),
    ("clean_prefix", "patch_prefix", "clean_answer", "patch_answer"),  # feature-circuits
    ("one_prefix_prefix", "", "one_prefix_word_good", "one_prefix_word_bad"),  # BLiMP
    ("messages", "donor donor_messages", "answer answers", "wrong_answer wrong_answers"),
    ("prompts", "donors", "answers", "wrong_answers"),
]
# The other fields have the same keys in every layout.
OTHER_KEYS = {
    "answer_id": "answer_id correct_idx",
    "wrong_answer_id": "wrong_answer_id incorrect_idx",
    "label": "label",
    "choices": "choices choices.label",
    "answer_key": "answer_key answerkey",
    "split": "split",
    "stratum": "stratum",
    "template": "template",
}
FIELDS = (*TEXT_FIELDS, *OTHER_KEYS)
