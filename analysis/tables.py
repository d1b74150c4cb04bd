"""Tabulates a study's stored scores under both kinds of interval: python analysis/tables.py STUDY FOLDER

The stratified one is there for comparison with published tables.
"""

import sys
from pathlib import Path

from cgpi_ray import Study, aggregate
from cgpi_ray.experiment.scoring.scores import target_sets
from cgpi_ray.paths import slug
from cgpi_ray.report.estimates import estimate_text
from cgpi_ray.report.sections import Section
from cgpi_ray.report.tables import table_files

study, folder = Study(sys.argv[1]), Path(sys.argv[2])
folder.mkdir(parents=True, exist_ok=True)

everyone = study.agent_scores.query("role == 'reported'")
# Two algorithms can have a configuration of the same name, and a long name is cut short.
several = len(everyone[["env", "algorithm"]].drop_duplicates()) > everyone["env"].nunique()

for (env, algorithm, config), reported in everyone.groupby(["env", "algorithm", "config"]):
    for targets, scores in target_sets(reported):
        for interval in ("agents", "stratified"):
            rows = aggregate(scores, interval)
            rows["text"] = [estimate_text(row.value, row.low, row.high) for row in rows.itertuples()]
            table = rows.pivot_table("text", "method", "metric", aggfunc="first", sort=False).reset_index()
            for suffix, data in table_files(Section("", "", table, [])).items():
                (
                    folder / f"{slug(env)}-{slug(algorithm if several else config)}-{targets}-{interval}.{suffix}"
                ).write_bytes(data)
