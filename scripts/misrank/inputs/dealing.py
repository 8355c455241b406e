"""Deal a user's prompts into splits, by their token ids and whatever their order in the file."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, groupby, pairwise, permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from misrank.core.errors import MisrankError
from misrank.core.padding import pad
from misrank.core.seeding import stream
from misrank.core.wording import listed
from misrank.inputs.encoding import SPLITS, Encoded
from misrank.inputs.layouts import MOST_LOOKED_ON
from misrank.inputs.prompt_file import Ids
from misrank.tasks.frozen import SCORED_SPLITS, FrozenPrompts, Split, ring_donors
from misrank.tasks.splits import same_split_donors

BANK_SHARE = 0.2
_LONGEST_CHAIN = 8  # of prompts that are dealt together
FEWEST_TO_FIND = 8  # prompts in each of the three splits


class Dealing(NamedTuple):
    path: Path
    seed: int
    discovery_share: float
    donor_draws: int


class Dealt(NamedTuple):
    splits: dict[str, Split]
    notes: list[str]  # for the user
    split_of_row: dict[int, str]
    members: dict[str, list[Encoded]]  # of each split, in its order


def _stratum(prompt: Encoded) -> tuple[int, str]:
    return len(prompt.tokens), prompt.stratum


def _strata(prompts: Iterable[Encoded]) -> list[list[Encoded]]:
    """Groups of one length and stratum, shortest first, each in the order given."""
    return [list(group) for _, group in groupby(sorted(prompts, key=_stratum), _stratum)]


def deal(prompts: Sequence[Encoded], dealing: Dealing) -> Dealt:
    seed, discovery_share = dealing.seed, dealing.discovery_share
    shuffled = _shuffled(prompts, seed)
    fewest = _fewest(prompts)
    dealt = {name: [p for p in shuffled if p.split == name] for name in SPLITS}
    notes = []
    name: str
    for group in _strata(p for p in shuffled if not p.split):
        _deal_group(group, dealt, seed, discovery_share)
    if not dealt["bank"] and any(p.split in SCORED_SPLITS for p in prompts):
        notes.append(
            "No prompt is marked `bank`, so a fifth of the others were set aside to give the means "
            "for mean ablation."
        )
        for name in SCORED_SPLITS:
            dealt[name] = _beyond_the_bank(dealt[name], dealt["bank"])

    set_aside = {prompt.row: "discovery" for prompt in prompts if prompt.split == "discovery"}
    search_donors = _donors_of_searches(dealt["discovery"], dealing)
    for name in SCORED_SPLITS:
        set_aside |= {
            prompt.row: "discovery" for prompt in dealt[name] if prompt.tokens in search_donors
        }
        dealt[name] = [prompt for prompt in dealt[name] if prompt.tokens not in search_donors]

    bank_lengths = {len(prompt.tokens) for prompt in dealt["bank"]}
    for name in ("discovery", *SCORED_SPLITS):
        groups = [group for group in _strata(dealt[name]) if len(group) >= fewest]
        usable = (g for g in groups if name == "discovery" or len(g[0].tokens) in bank_lengths)
        dealt[name] = [prompt for group in usable for prompt in group]
    for few, many in permutations(SCORED_SPLITS):  # a file of only tiny groups must still run
        while len(dealt[few]) < 2 and len(groups := _strata(dealt[many])) > 1:
            if (group := min(groups, key=len))[0].split:
                break
            dealt[few] = [p for members in _strata(dealt[few] + group) for p in members]
            dealt[many] = [p for members in groups if members is not group for p in members]
    return _finish(prompts, dealt, set_aside, notes, dealing)


def deal_whole(prompts: Sequence[Encoded], dealing: Dealing, needs_bank: bool) -> Dealt:
    """For curves: all that is not for discovery or the bank, as the one split `test`."""
    shuffled = _shuffled(prompts, dealing.seed)
    marked = {name: [p for p in shuffled if p.split == name] for name in ("discovery", "bank")}
    scored = [p for p in shuffled if p.split in SCORED_SPLITS]
    bank = marked["bank"]
    for group in _strata(p for p in shuffled if not p.split):
        count = _discovery_count(group, dealing.discovery_share)
        scored += group[count:]
        marked["discovery"] += group[:count]
    set_aside = {prompt.row: name for name, members in marked.items() for prompt in members}
    search_donors = _donors_of_searches(marked["discovery"], dealing)
    set_aside |= {prompt.row: "discovery" for prompt in scored if prompt.tokens in search_donors}
    scored = [prompt for prompt in scored if prompt.tokens not in search_donors]
    if needs_bank and not bank:
        scored = _beyond_the_bank(scored, bank)
    lengths = {len(prompt.tokens) for prompt in (bank if needs_bank else scored)}
    groups = (g for g in _strata(scored) if len(g) >= _fewest(g) and len(g[0].tokens) in lengths)
    dealt = {"test": [p for group in groups for p in group], "bank": bank if needs_bank else []}
    return _finish(prompts, dealt, set_aside, [], dealing)


def deal_for_finding(prompts: Sequence[Encoded], dealing: Dealing) -> Dealt:
    """Half to train on, a quarter to choose on and a quarter to report on. There is no bank."""
    shuffled = _shuffled(prompts, dealing.seed)
    dealt = {name: [p for p in shuffled if p.split == name] for name in ("validation", "test")}
    dealt["discovery"] = [p for p in shuffled if p.split in ("discovery", "bank")]

    def share_out(pool: Iterable[Encoded], turns: Sequence[str]) -> None:
        for name, members in zip(cycle(turns), _partners(pool)):
            dealt[name] += members

    share_out(
        (p for p in shuffled if not p.split), ["discovery", "test", "discovery", "validation"]
    )
    # A file may mark only one or two of the splits.
    if not dealt["test"]:
        dealt["test"], dealt["validation"] = dealt["validation"], []
    if not dealt["discovery"]:
        dealt["discovery"], dealt["validation"] = dealt["validation"], []
    if not dealt["validation"]:
        pool, dealt["discovery"] = dealt["discovery"], []
        share_out(pool, ["discovery", "validation", "discovery"])

    name: str
    set_aside: dict[int, str] = {}
    used = {prompt.donor for prompt in dealt["discovery"]}
    for name in SCORED_SPLITS:  # a prompt that an earlier split has as a donor is not new
        set_aside |= {prompt.row: "discovery" for prompt in dealt[name] if prompt.tokens in used}
        dealt[name] = [prompt for prompt in dealt[name] if prompt.tokens not in used]
        used |= {prompt.donor for prompt in dealt[name]}
    dealt = {name: _with_partners(members) for name, members in dealt.items()}
    if min(map(len, dealt.values())) < FEWEST_TO_FIND:
        trained, chosen, reported = (len(dealt[name]) for name in ("discovery", *SCORED_SPLITS))
        way_out = f"Give at least {5 * FEWEST_TO_FIND} prompts, and 200 or more if you can."
        if any(prompt.split for prompt in prompts):
            way_out = "Add prompts that are not seen, or mark other splits."
        elif set_aside:
            way_out = (
                f"{len(set_aside):,} more were set aside, as the donors of an earlier split's "
                "prompts. Add prompts that are no other's donor."
            )
        raise MisrankError(
            f"{dealing.path} has too few prompts to find a circuit: {trained} to train on, "
            f"{chosen} to choose on and {reported} to test on, where each needs "
            f"{FEWEST_TO_FIND}. {way_out}"
        )
    return _finish(prompts, dealt | {"bank": []}, set_aside, [], dealing)


def deal_for_examining(prompts: Sequence[Encoded], dealing: Dealing) -> Dealt:
    """Half to look on and half to confirm on. Looking takes many runs, so its share has a limit."""
    shuffled = _shuffled(prompts, dealing.seed)
    dealt: dict[str, list[Encoded]] = {
        name: [p for p in shuffled if p.split == name] for name in SCORED_SPLITS
    }
    unmarked = [prompt for prompt in shuffled if not prompt.split]
    share = min(0.5, MOST_LOOKED_ON / max(1, len(unmarked)))
    count = looked_on = 0
    for members in _partners(unmarked):
        is_behind = looked_on < share * count
        dealt["validation" if is_behind else "test"] += members
        count += len(members)
        looked_on += len(members) if is_behind else 0
    set_aside = {p.row: p.split for p in prompts if p.split in ("discovery", "bank")}
    used = {prompt.donor for prompt in dealt["validation"]}
    set_aside |= {prompt.row: "discovery" for prompt in dealt["test"] if prompt.tokens in used}
    dealt["test"] = [prompt for prompt in dealt["test"] if prompt.tokens not in used]
    dealt = {name: _with_partners(members) for name, members in dealt.items()}
    return _finish(prompts, dealt | {"bank": []}, set_aside, [], dealing)


def deal_for_a_search(prompts: Sequence[Encoded], dealing: Dealing) -> Dealt:
    """The rows that are marked for discovery, or else all that have no other mark."""
    shuffled = _shuffled(prompts, dealing.seed)
    marked = [prompt for prompt in shuffled if prompt.split == "discovery"]
    if not (members := _with_partners(marked or [p for p in shuffled if not p.split])):
        raise MisrankError(
            f"{dealing.path} has no prompt to search on. Mark some rows `train`, or mark none, "
            "and give each a `donor`."
        )
    split = _split("discovery", members, dealing.seed, donor_draws=1)
    split_of_row = {prompt.row: "discovery" for prompt in members}
    notes = []
    if len(members) < len(prompts):
        why = "marked for training" if marked else "with no mark, and with a donor of some kind"
        notes.append(f"Of {len(prompts):,} prompts, only the {len(members):,} {why} were used.")
    return Dealt({"discovery": split}, notes, split_of_row, {"discovery": members})


def _with_partners(prompts: Iterable[Encoded]) -> list[Encoded]:
    """By length and stratum, without those that would have no donor."""
    return [p for group in _strata(prompts) if len(group) >= _fewest(group) for p in group]


def _partners(prompts: Iterable[Encoded]) -> Iterator[list[Encoded]]:
    """The smallest groups that can stand in a split by themselves."""
    groups = _strata(prompts)
    unplaced = {prompt.tokens: prompt for group in groups for prompt in group}
    for group in groups:
        if not group[0].donor:
            starts = range(0, max(1, len(group) - 1), 2)
            yield from (group[a:b] for a, b in pairwise([*starts, len(group)]))
            continue
        # A donor that is also a prompt stays with it, since no later split could use it.
        for prompt in group:
            chain: list[Encoded] = []
            tokens = prompt.tokens
            while tokens in unplaced and len(chain) < _LONGEST_CHAIN:
                chain.append(unplaced.pop(tokens))
                tokens = chain[-1].donor
            if chain:
                yield chain


def _finish(
    prompts: Sequence[Encoded],
    dealt: dict[str, list[Encoded]],
    set_aside: dict[int, str],
    notes: list[str],
    dealing: Dealing,
) -> Dealt:
    """`set_aside` has the split of each row that is not meant to be scored."""
    scored = {name: dealt[name] for name in SCORED_SPLITS if name in dealt}
    scored_lengths = {len(prompt.tokens) for members in scored.values() for prompt in members}
    dealt["bank"] = [
        p for g in _strata(dealt["bank"]) for p in g if len(p.tokens) in scored_lengths
    ]
    split_of_row = set_aside | {p.row: name for name, members in dealt.items() for p in members}
    if left_out := [prompt.row for prompt in prompts if prompt.row not in split_of_row]:
        rows = listed(left_out).capitalize()
        is_one = len(left_out) == 1
        alike = "length and stratum" if any(prompt.stratum for prompt in prompts) else "length"
        notes.append(
            f"{rows} {'was' if is_one else 'were'} left out, since too few other prompts have "
            f"{'its' if is_one else 'their'} {alike}. Means and drawn donors need those."
        )
    if min(map(len, scored.values())) < 2:
        sizes = " and ".join(f"{len(members)} {name}" for name, members in scored.items())
        if len(scored) == 1:
            sizes = f"{len(scored['test'])} scored"
        problem = f"{dealing.path} gives only {sizes} prompts, of {len(prompts)} distinct ones."
        if seen := sum(prompt.is_seen for prompt in prompts):
            problem += f" The circuits were found or chosen on {seen:,} of them, which stay out."
        raise MisrankError(
            f"{problem} Give at least a dozen that are not seen or marked `train`, with several "
            "of each length in tokens."
        )
    splits = {
        name: _split(name, members, dealing.seed, 0 if name == "bank" else dealing.donor_draws)
        for name, members in dealt.items()
        if members
    }
    return Dealt(splits, notes, split_of_row, {name: dealt[name] for name in splits})


def _donors_of_searches(discovery: Iterable[Encoded], dealing: Dealing) -> set[Ids]:
    """A prompt that a search has as a donor is not new to its circuit."""
    return {p.donor for p in discovery if dealing.discovery_share or not p.is_seen}


def _shuffled(prompts: Iterable[Encoded], seed: int) -> list[Encoded]:
    return sorted(prompts, key=lambda p: hashlib.sha256(f"{seed} {p.tokens}".encode()).digest())


def _fewest(prompts: Sequence[Encoded]) -> int:
    """In a group. Without a donor of its own, a prompt needs a partner."""
    return 1 if prompts[0].donor else 2


def _discovery_count(group: Sequence[Encoded], share: float) -> int:
    count = round(share * len(group))
    return count if count >= _fewest(group) else 0


def _beyond_the_bank(prompts: Iterable[Encoded], bank: list[Encoded]) -> list[Encoded]:
    """Those that are left, once each group has added its part to the bank."""
    left = []
    for group in _strata(prompts):
        count = _bank_count(group, bank)
        bank += group[:count]
        left += group[count:]
    return left


def _bank_count(group: Sequence[Encoded], bank: Sequence[Encoded]) -> int:
    """A fifth of a group, and at least one while the bank has none of its length."""
    is_first = all(len(prompt.tokens) != len(group[0].tokens) for prompt in bank)
    return max(int(is_first), round(BANK_SHARE * len(group)))


def _deal_group(
    group: list[Encoded], dealt: dict[str, list[Encoded]], seed: int, discovery_share: float
) -> None:
    """Other groups have no say in this, so that a new row moves only a few of its neighbours."""
    count = _discovery_count(group, discovery_share)
    fewest = _fewest(group)
    dealt["discovery"] += group[:count]
    if group := group[count:]:
        count = _bank_count(group, dealt["bank"])
        dealt["bank"] += group[:count]
        first, second = stream(seed, "sides", *_stratum(group[0])).permutation(SCORED_SPLITS)
        half = (len(group) - count) // 2
        if half < fewest:  # a group too small for both splits goes to one of them whole
            half = 0
        dealt[first] += group[count : count + half]
        dealt[second] += group[count + half :]


def _split(name: str, prompts: Sequence[Encoded], seed: int, donor_draws: int) -> Split:
    strata = np.array([i for i, group in enumerate(_strata(prompts)) for _ in group])
    index_of = {prompt.tokens: index for index, prompt in enumerate(prompts)}
    if prompts[0].donor and donor_draws:
        donors = np.array([[index_of.setdefault(p.donor, len(index_of)) for p in prompts]])
    elif name in SCORED_SPLITS:
        donors = ring_donors(strata, donor_draws)
    else:
        donors = same_split_donors(stream(seed, "donors", name), strata, donor_draws)
    options = pad([prompt.right + prompt.wrong for prompt in prompts])
    positive = np.arange(options.shape[1]) < np.array([[len(p.right)] for p in prompts])
    return Split(pad(list(index_of)), donors, strata, options[:, None], positive[:, None])


def discovery_pool(prompts: FrozenPrompts, task: str) -> Split:
    if "discovery" not in prompts.splits:
        raise MisrankError(
            f"Discovery on the task {task!r} needs prompts of its own. Set its `discovery_share`, "
            "or mark some rows `discovery` in a `split` column."
        )
    return prompts.splits["discovery"]


def discovery_sample(pool: Split, seed: int, size: int) -> Split:
    """Up to `size` of a file's discovery prompts, each with one of its donors."""
    chosen = np.sort(stream(seed, "discovery sample").permutation(len(pool))[:size])
    return pool.part(chosen, seed % len(pool.donors))
