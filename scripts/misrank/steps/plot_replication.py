"""Draw our misranking rates beside the paper's."""

import pandas as pd

from misrank.paper.figures import read_figures
from misrank.paper.plot import replication_figure
from misrank.report.style import save
from misrank.runtime.job import Job


def run(job: Job) -> None:
    figures, table = read_figures(job.input("figures")), pd.read_csv(job.input("replication"))
    rates = table[[figure.measure == "rate" for figure in figures]]
    save(replication_figure(rates[rates["ours"].notna()]), job.outputs["figure"])
