"""report.html, as a reader meets it in a browser."""

import csv
import html
import io
import re
import shutil

import pandas as pd
import pytest
from tokenizers import Tokenizer

from browser import Browser, needs_chromium
from misrank.report import task_notes
from misrank.report.answer import Subject
from misrank.report.findings import Findings
from misrank.report.readable import COLUMN_STYLES, has_a_heading, readable
from misrank.report.sections import SECTIONS
from misrank.report.terms import terms_in
from misrank.runtime.digest import PACKAGE, code_of
from misrank.storage.archive import unpack
from misrank.storage.circuits import read_entries
from misrank.storage.prompts import read_prompts, read_texts
from misrank.storage.provenance import Ledger
from misrank.storage.scores import read_scores
from misrank.storage.tables import read_table, write_table
from misrank.tasks.registry import TASKS
from misrank.workflow.recompute import remake
from misrank.workflow.task_plan import slug
from test_own_task import FILE, NAME, finished_study
from test_release import unpack as unpack_release
from workspace import ROOT

pytestmark = pytest.mark.xdist_group("own_study")
TITLES = {task: TASKS[task].title for task in ("ioi", "greater_than", "acronym")}
IOI = Subject("IOI", "human", "published", "GPT-2", "IOI")
CELL = ".grid [data-title='kl under mean']"
OPEN_ALL = "document.querySelectorAll('details').forEach(details => details.open = true)"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    yield chromium
    complaints, chromium.console = chromium.console, []
    assert complaints == []


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    """Three tasks at the paper's sizes. One figure stands for all, which take long to draw."""
    unpack(ROOT / "docs/evidence/gpt2.zip", results := tmp_path_factory.mktemp("paper"))
    list(remake(results, ["write_verdicts", "plot_restoration"]))
    for name in Ledger(results).names():
        if name.startswith("figures/") and not (path := results / name).exists():
            path.parent.mkdir(exist_ok=True)
            shutil.copy(results / f"figures/restoration{path.suffix}", path)
    assert "report.html" in dict(remake(results, ["write_report"]))
    return results


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The last release's study with curves, in `results`, and its `compare`, in `verdict`."""
    folder = unpack_release(tmp_path_factory.mktemp("release"), "second").folder
    for name in ("results", "verdict"):
        made = dict(remake(folder / name, ["write_verdicts", "write_curves", "write_report"]))
        assert "report.html" in made
    return folder


@pytest.fixture(scope="module")
def own_study(tiny_export):
    return finished_study(tiny_export)


def numbers(texts):
    return set(re.findall(r"(?<![\w.-])-?\d+(?:,\d{3})*(?:\.\d+)?", " ".join(texts)))


def sections(page):
    return re.findall("<h2[^>]*>(.*)</h2>", page)


def column(browser, table, heading):
    place = browser.texts(f"{table} .sortable th").index(heading)
    return [row[place] for row in browser.rows(f"{table} .sortable > tbody > tr")]


def sort_by(browser, table, heading):
    place = browser.texts(f"{table} .sortable th").index(heading)
    browser.click(f"{table} .sortable th button", place)


# A study of the paper's size


@needs_chromium
def test_each_number_of_the_opening_and_the_grid_is_in_a_table(paper, browser):
    browser.open(paper / "report.html")
    assert browser.texts(".tabs button") == ["Language tasks", *TITLES.values()]
    for tab in range(4):
        browser.click(".tabs button", tab)
        (opening,) = browser.texts(".opening")
        claims = numbers([opening.replace("all 3 tasks", ""), *browser.texts(".grid button")])
        tasks = {"2"}  # as in "misleads on 2 tasks"
        assert len(claims) > 25 and claims - tasks <= numbers(browser.texts(".finding .data td"))

    # The grid's wrong pairs are the rows that its cells list, and that the CSV file has.
    pairs = read_table(paper / "tables/misranked_pairs.csv").query("task == 'acronym'")
    for (metric, intervention), rows in pairs.groupby(["metric", "intervention"]):
        assert (
            f" {len(rows):,} wrong"
            in browser.texts(f"[data-title='{metric} under {intervention}']")[0]
        )
    browser.click(CELL)
    rows = pairs.query("metric == 'kl' and intervention == 'mean'")
    assert browser.texts("dialog .count") == [f"Rows 1 to 50 of {len(rows)}."]


@needs_chromium
def test_no_task_is_missing_from_a_table_and_tabs_govern_them(paper, browser):
    browser.open(paper / "report.html")
    tables = {path.stem: read_table(path) for path in paper.glob("tables/*.csv")}
    tables = {name: rows for name, rows in tables.items() if "task" in rows and len(rows)}
    assert len(tables) == 16
    for tab, (task, title) in enumerate(TITLES.items(), start=1):
        browser.click(".tabs button", tab)
        for name, rows in tables.items():
            shown = {row[0] for row in browser.rows(f"#table-{name} tbody tr:has(.label)")}
            assert shown == ({title} if task in set(rows["task"]) else set()), name
        count = (tables["scores"]["task"] == task).sum()
        assert f" of {count:,}, " in browser.texts("#table-scores .count")[0]
        assert browser.texts("[id^=figure-scatter] > summary") == [
            f"Figure: faithfulness against Q, {title}"
        ]
        discovery, _ = browser.texts(".results li")
        mean_q = tables["discovery"].set_index("task")["mean_q"][task]
        assert discovery.startswith(f"On {title},") and f"{mean_q:.1%} for EAP" in discovery


@needs_chromium
def test_filters_and_sorting_take_in_every_row(paper, browser):
    scores, table = read_table(paper / "tables/scores.csv"), "#table-scores"
    browser.open(paper / "report.html").click(f"{table} > summary")
    for extreme in (scores["score"].min(), scores["score"].max()):
        sort_by(browser, table, "Score")
        assert float(column(browser, table, "Score")[0]) == pytest.approx(extreme, rel=1e-3)
    browser.set(f"{table} select", "2")
    browser.set(f"{table} input", "ZERO logit valid")
    rows = scores.query("task == 'acronym' and intervention == 'zero' and metric == 'ld'")
    wanted = rows.query("split == 'validation'")["score"].sort_values(ascending=False)
    shown = column(browser, table, "Score")
    assert len(shown) == len(set(shown)) == len(wanted) < 50
    assert list(map(float, shown)) == pytest.approx(list(wanted), rel=1e-3)
    browser.set(f"{table} input", "")
    first_page = column(browser, table, "Score")
    browser.click(f"{table} .controls button", 1)
    assert browser.texts(f"{table} .count")[0].startswith("Rows 51 to 100 of")
    assert float(column(browser, table, "Score")[0]) <= float(first_page[-1])


@needs_chromium
def test_a_figure_and_a_table_can_be_saved(paper, browser):
    browser.open(paper / "report.html").click("#table-misranked_pairs > summary")
    for selector, name, path in [
        ("#table-misranked_pairs .save", "misranked_pairs.csv", "tables/misranked_pairs.csv"),
        (".finding [data-save]", "misranking.csv", "tables/misranking.csv"),
        ("#figure-restoration .save", "restoration.pdf", "figures/restoration.pdf"),
    ]:
        assert browser.save(selector) == (name, (paper / path).read_bytes())
    assert browser.texts("#figure-restoration [data-save]") == ["tables/restoration_summary.csv"]
    _, contents = browser.save(".detail .save")
    shown = browser.rows(".detail:first-of-type tr")
    assert list(csv.reader(io.StringIO(contents.decode()))) == shown and len(shown) == 4


@needs_chromium
def test_a_list_opens_in_view_and_a_reload_keeps_the_place(paper, browser):
    browser.open(paper / "report.html").click(".tabs button", 2)
    for leave in (browser.escape, lambda: browser.run("history.back()")):
        browser.click(CELL)
        assert browser.run(
            """const {top, bottom} = document.querySelector("dialog td").getBoundingClientRect();
            return top > 0 && bottom < innerHeight;"""
        )
        leave()
        browser.until("!document.querySelector('dialog').open && location.hash === '#tab=3'")

    browser.click("#table-bands > summary")
    sort_by(browser, "#table-bands", "Mean test Q (%)")
    browser.click(CELL)
    browser.click("dialog .opens", 3)
    shown = ".tabs [aria-pressed=true], dialog[open] .pair, #table-bands[open] td"
    before = browser.texts(shown)
    browser.reload()
    assert browser.texts(shown) == before and before[0] == "Greater-Than"
    assert "The other lacks" in before[-1]


@needs_chromium
def test_it_works_on_a_phone_and_on_paper(paper, browser):
    browser.open(paper / "report.html", width=400).run(OPEN_ALL)
    browser.until("document.querySelector('#table-scores .folded')")
    seen = browser.run(
        """const box = document.querySelector("#table-misranking .scroll");
        box.scrollLeft = 300;
        const label = box.querySelector("td"), page = document.documentElement;
        const lines = cell => {
            const range = document.createRange();
            range.selectNodeContents(cell);
            return new Set([...range.getClientRects()].map(each => each.top)).size;
        };
        const broken = [...document.querySelectorAll("td.number")]
            .filter(cell => lines(cell) > cell.textContent.split("\\n").length);
        return [
            page.scrollWidth - page.clientWidth, broken.length, box.scrollLeft,
            label.getBoundingClientRect().left - box.getBoundingClientRect().left,
            getComputedStyle(label, "::after").content,
        ];"""
    )
    assert seen == [0, 0, 300, 0, '"edits · with the reference · resample · KL divergence"']
    browser.click("#figure-restoration .enlarge")
    assert browser.run("return document.querySelector('dialog[open] img').width") > 800
    browser.escape()
    browser.until("!document.querySelector('dialog').open")

    browser.resize(width=718)  # of A4, within the margins
    browser.call("Emulation.setEmulatedMedia", media="print")
    browser.until(
        """[...document.querySelectorAll(".scroll")].every(box =>
            getComputedStyle(box).overflow === "visible"
            && box.firstElementChild.getBoundingClientRect().right <= 718)"""
    )


@pytest.mark.parametrize("task", TITLES)
def test_the_answers_shown_are_those_that_were_scored(paper, gpt2_tokenizer, task):
    decode = Tokenizer.from_file(str(gpt2_tokenizer)).decode
    path = paper / f"tasks/{task}/prompts.h5"
    split, texts = read_prompts(path).splits["test"], read_texts(path)["test"]
    texts = list(map(task_notes.without_bos, texts[: len(split)]))
    assert texts == [decode(row[1:]) for row in split.tokens.tolist()]
    subject = IOI._replace(prompts=TITLES[task])
    answers = task_notes.answers(task, subject, split, texts, pd.DataFrame())
    for shown, options, positive in zip(answers, split.options, split.positive, strict=True):
        right = [decode([token]).strip() for token in options[positive]]
        wanted = f"above {int(min(right)) - 1:02}" if task == "greater_than" else " ".join(right)
        assert shown.right == wanted


# Every kind of page


@needs_chromium
@pytest.mark.parametrize("kind", ["paper", "curves", "compare"])
def test_a_page_starts_with_its_verdict_and_has_no_raw_names(paper, release, browser, kind):
    results = {"paper": paper, "curves": release / "results", "compare": release / "verdict"}[kind]
    browser.open(results / "report.html")
    for tab in range(max(1, len(browser.texts(".tabs button")))):
        browser.run(f"document.querySelectorAll('.tabs button')[{tab}]?.click()")
        text, start = browser.run(
            """const table = document.querySelector(".finding:not([hidden]) table");
            return [document.body.innerText, table.innerText];"""
        )
        (opening,) = browser.texts(".opening")
        before = text[: text.index(start)].split()
        assert before == f"Can you trust this ranking? {opening}".split() and len(before) <= 80
    cells = browser.run(
        "return Object.values(data.tables).flatMap(table => table.columns.flatMap(c => c.texts))"
    )
    words = " ".join([*cells, *browser.texts("h2, summary, p, li, dd, th")])
    assert not re.findall(r"`|<\||wrong_prompt|cpr_log|eap_ig\b|\b[rc][0-9a-f]{9,15}\b|R-C", words)

    for path in results.glob("tables/*.csv"):
        columns = filter(has_a_heading, read_table(path))
        assert [c for c in columns if not {c, f"{path.stem}.{c}"} & COLUMN_STYLES.keys()] == []


@needs_chromium
def test_mibs_areas_come_first(release, browser):
    browser.open(release / "results/report.html")
    tabs = browser.texts(".tabs button")
    browser.click(".tabs button", next(n for n, tab in enumerate(tabs) if "Curves" in tab))
    marks = column(browser, "#table-areas", "Area that MIB reports")
    assert list(dict.fromkeys(marks)) == ["CPR", "CMD", ""] and marks == sorted(marks)[::-1]


def test_a_single_pair_has_no_tables_of_misranking(release, tmp_path):
    results = shutil.copytree(release / "verdict", tmp_path / "verdict")
    of_three = (results / "report.html").read_text()
    assert "Where does faithfulness go wrong?" in sections(of_three)
    assert of_three.count('"with the reference"') == 0  # since there is none
    assert of_three.count("<code>--seen FILE</code>") == 1

    circuits = results / "tables/circuits.csv"
    write_table(circuits, read_table(circuits).head(2))
    list(remake(results, ["write_report"]))
    assert sections((results / "report.html").read_text()) == [
        "Which is better?",
        "How were your prompts read?",
        "What was measured?",
    ]


# A user's task, with awkward names


def test_the_page_is_whole_and_offline(own_study):
    page = (own_study.results / "report.html").read_text()
    assert sections(page) == [
        "Which is better?",
        "Where does faithfulness go wrong?",
        "Does it matter how different the circuits are?",
        "How do the discovery methods compare?",
        "Can a misranking be repaired?",
        "How were your prompts read?",
        "What was measured?",
    ]
    assert all(link.startswith(("#", "data:")) for link in re.findall('(?:src|href)="(.*?)"', page))
    pictures = list(own_study.results.glob("figures/**/*.png"))
    assert page.count("<img") == page.count("Save as PDF") == len(pictures) == 11
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in pictures)
    tables = re.findall('data-table="(.*?)"', page)
    records = [Ledger(own_study.results).record(f"tables/{name}.csv") for name in tables]
    assert len(tables) == page.count("<summary>Table: ") > 15
    assert all(record["sha256"] in page and record["code"] in page for record in records)


@needs_chromium
def test_users_text_stays_text(own_study, browser):
    page = (own_study.results / "report.html").read_text()
    assert page.count("<script>") == 1 and "<b>&" not in page
    assert NAME in html.unescape(page) and FILE in html.unescape(page)
    browser.open(own_study.results / "report.html").run(OPEN_ALL)
    assert "<b>&" in " ".join(column(browser, "#table-prompt_rows", "Prompt"))
    assert browser.run("return document.querySelectorAll('.data td :is(b, script)').length") == 0
    _, contents = browser.save("#table-circuits .save")
    assert set(pd.read_csv(io.BytesIO(contents))["task"]) == {f"'{NAME}"}
    browser.click(".tabs button", 1)
    _, contents = browser.save(".detail .save")
    assert pd.read_csv(io.BytesIO(contents)).iloc[0, 0] == f"'{NAME}"
    assert "Which is better?" not in browser.texts("h2")  # it belongs to the first tab


@needs_chromium
def test_a_pair_shows_all_that_its_circuits_differ_in(own_study, browser):
    pairs = read_table(own_study.results / "tables/misranked_pairs.csv").query("method != 'user'")
    (metric, intervention), pairs = max(
        pairs.groupby(["metric", "intervention"]), key=lambda cell: len(cell[1])
    )
    pairs = pairs.sort_values(["supported", "deficit_pp"], ascending=False, kind="stable")
    browser.open(own_study.results / "report.html").click(".tabs button", 1)
    browser.click(f"[data-title='{metric} under {intervention}']")
    gaps = column(browser, "dialog", "Gap in test Q (points)")
    assert gaps == [f"{gap:.1f}" for gap in pairs["deficit_pp"]]
    browser.click("dialog .opens")

    folder, pair = own_study.results / "tasks" / slug(NAME), pairs.iloc[0]
    entries = read_entries(sorted(folder.glob("circuits/**/*.json")))
    parts = {entry.circuit.identity: set(entry.circuit.components) for entry in entries}
    assert set(browser.texts(".sides code")) == parts[pair["better"]] ^ parts[pair["worse"]]
    browser.click(".pair summary")
    browser.until("document.querySelector('.pair details code')")
    assert set(browser.texts(".pair details code")) == parts[pair["better"]] & parts[pair["worse"]]

    scores, texts = read_scores(folder / "scores.h5"), read_texts(folder / "prompts.h5")["test"]
    q = scores.q_by_prompt[[scores.circuits.index(pair[side]) for side in ("better", "worse")]]
    file = pd.read_csv(own_study.folder / "prompts.csv", index_col="prompt")
    prompts = browser.rows(".pair tbody > tr:has(> td > .long)")
    assert len(prompts) == (q[0] != q[1]).sum() > 0
    for text, right, wrong, *both in prompts:
        assert both == [f"{each:.0%}" for each in q[:, texts.index(f"<|endoftext|>{text}")]]
        assert [right, wrong] == [f"“{answer}”" for answer in file.loc[text]]
    browser.click("dialog .opens")
    assert browser.texts(".pair") == []


@needs_chromium
def test_the_browser_would_show_an_error_or_a_request(own_study, browser):
    browser.open(own_study.results / "report.html")
    browser.run("new Image().src = 'missing.png'; setTimeout(() => nothing())")
    browser.run("return new Promise(done => setTimeout(done, 200))")
    assert "nothing is not defined" in str(browser.console)
    assert "Content Security Policy" in str(browser.console)
    browser.console.clear()


# Tables and terms, on made-up rows


def cells_of(rows, subjects=None):
    labels = {"suite": "human", "task": "t", "weights": "published"}
    tables = {"x": pd.DataFrame([labels | row for row in rows])}
    table = readable("x", tables, subjects or {"t": IOI}, lambda task, identity: identity.upper())
    return {each.heading: [each.texts[code] for code in each.codes] for each in table.columns}


def test_a_table_gets_headings_units_and_names():
    rows = [
        {"metric": "kl", "better": "x1", "pairs": n, "rate": n / 8, "rate_low": 0, "rate_high": 0.5}
        for n in (0, 1, 2)
    ]
    assert cells_of([*rows, rows[1] | {"task": "all"}]) == {
        "Task": ["IOI"] * 2,
        "Higher Q": ["X1"] * 2,
        "Metric": ["KL divergence"] * 2,
        "Pairs": ["1", "2"],
        "Share misranked (%)": ["12.5\n(0.0 to 50.0)", "25.0\n(0.0 to 50.0)"],
    }
    subjects = {"t": IOI, "u": IOI._replace(title="None")}
    without_pairs = [rows[0] | {"task": "u"}] * 2
    assert cells_of([*rows, *without_pairs], subjects)["Task"] == ["IOI", "IOI", "None"]


def test_two_scores_that_differ_look_different():
    pairs = [(1.23456, 2.5), (-1e-7, -3e-7), (-10.864001, -10.864003), (0.1 + 0.2, 0.3)]
    table = cells_of([{"f_better": a, "f_worse": b, "deficit_pp": 0.037} for a, b in pairs])
    assert table["Score of the higher Q"] == ["1.235", "-1e-07", "-10.864001", "0.3"]
    assert table["Score of the lower Q"] == ["2.5", "-3e-07", "-10.864003", "0.3"]
    assert table["Gap in test Q (points)"][0] == "0.037"


@needs_chromium
def test_a_set_of_edits_has_one_row_and_each_seed_is_named(paper, browser):
    browser.open(paper / "report.html").click(".tabs button", 3)
    assert column(browser, "#table-bands", "How much was edited") == [
        "1 swap (5%, 10%)",
        "2 swaps (20%)",
        "4 swaps (50%)",
        "6 swaps (75%)",
    ]
    assert {"EAP, seeds 811–812", "EAP, seeds 815, 817–818"} < set(
        column(browser, "#table-circuits", "Circuit")
    )


def test_discovery_states_its_result_and_where_it_did_not_run():
    row = {"target_size": 8, "runs": 3, "missed_target": 0, "reference_q": 0.9, "random_q": 0.1}
    rows = [
        row | {"task": "a", "method": "eap", "mean_q": 0.5},
        row | {"task": "a", "method": "acdc", "mean_q": 0.75, "missed_target": 2},
        row | {"task": "b", "method": "eap", "mean_q": 0.25, "reference_q": None},
    ]
    findings = Findings(
        tables={"discovery": pd.DataFrame(rows)},
        subjects={task: IOI._replace(title=task.upper()) for task in "abcd"},
        compared={},
        curves={},
        recommended_files={},
        confidence=0.95,
    )
    assert dict(SECTIONS["Discovery"].results(findings)) == {
        "On A, the mean test Q at the size 8 is 75.0% for ACDC; 50.0% for EAP. It is 90.0% for the "
        "reference and 10.0% for random circuits of that size. ACDC missed that size in 2 of 3 "
        "runs.": {"a"},
        "On B, the mean test Q at the size 8 is 25.0% for EAP. It is 10.0% for random circuits of "
        "that size. ACDC did not run there.": {"b"},
        "Discovery did not run on C or D.": {"c", "d"},
    }


def test_terms_and_tasks_are_explained():
    text = "logits, activations, test prompts, points, bank, rings, units, pool, signed, CPR, edges"
    meanings = " ".join(f"{term} {meaning}" for term, meaning in terms_in([text]).items())
    for word in ("raw score", "held out", "stratum", "Percentage", "a0.h1->a5.h5<k>", "area"):
        assert word in meanings
    assert len(terms_in([text])) == 11 and "negated" in terms_in(["KL divergence"])["KL divergence"]
    assert terms_in(["string, quantity, credit"]) == {}
    for task, spec in TASKS.items():
        assert task_notes.description(task, IOI._replace(suite=spec.suite, prompts=spec.title))


def test_an_edit_to_any_file_of_the_page_makes_it_stale():
    files = {
        f"report/{path.name}" for path in (PACKAGE / "report").glob("*.*") if path.suffix != ".py"
    }
    assert len(files) == 8 and files <= code_of("misrank.steps.write_report").files.keys()
