"""The kinds of sentence among some prompts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from misrank.core.padding import PAD, lengths, pad
from misrank.tasks.frozen import SCORED_SPLITS, FrozenPrompts

Ids = NDArray[np.int64]


class Templates(NamedTuple):
    of_prompt: Ids  # [scored prompt], counted from 0
    names: list[str]


def templates_of(prompts: FrozenPrompts, texts: Mapping[str, list[str]]) -> Templates:
    """A template that the file does not name goes by its first prompt. `texts` is by split."""
    splits = [name for name in SCORED_SPLITS if name in prompts.splits]
    if prompts.templates:
        labels = [label for name in splits for label in prompts.templates[name]]
        names, of_prompt = np.unique(np.array(labels, object), return_inverse=True)
        return Templates(of_prompt, [name or "(none)" for name in names])
    tokens = [row[row != PAD].tolist() for split in prompts.scored for row in split.tokens]
    of_prompt = connected_groups(pad(tokens))
    text = [prompt for name in splits for prompt in texts[name][: len(prompts.splits[name])]]
    return Templates(of_prompt, [text[i] for i in np.unique(of_prompt, return_index=True)[1]])


def connected_groups(tokens: Ids) -> Ids:
    """[prompt, position] -> [prompt]. Prompts of one length are linked if half of them agrees.

    A start that all prompts share does not count.
    """
    length = lengths(tokens)
    group = np.full(len(tokens), -1)
    count = 0
    start = int(np.cumprod((tokens == tokens[0]).all(0)).sum())
    for end in np.unique(length):
        rest, unplaced = tokens[:, start:end], np.flatnonzero(length == end)
        while len(unplaced):
            frontier, unplaced = [unplaced[0]], unplaced[1:]
            for prompt in frontier:  # which grows
                is_linked = 2 * (rest[unplaced] == rest[prompt]).sum(1) >= end - start
                frontier += unplaced[is_linked].tolist()
                unplaced = unplaced[~is_linked]
            group[frontier] = count
            count += 1
    return group


def one_template(prompts: FrozenPrompts) -> Templates:
    """That of a built-in task, however little its prompts have in common."""
    return Templates(np.zeros(len(prompts.units()), np.int64), ["the task's own"])
