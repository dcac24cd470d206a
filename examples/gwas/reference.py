"""Prints expected.json: what SciPy finds in people.csv, in the clear."""

import csv
import json
from pathlib import Path

from scipy.stats import chi2_contingency


def alleles(genotypes: list[int]) -> list[int]:
    return [sum(genotypes), 2 * len(genotypes) - sum(genotypes)]


def figures(people: list[dict[str, str]], snp: str) -> dict[str, float]:
    cases, controls = (
        [int(person[f"genotype[{snp}]"]) for person in people if person["case"] == case]
        for case in "10"
    )
    test = chi2_contingency([alleles(cases), alleles(controls)], correction=False)
    groups = {"": cases + controls, "/groups/cases": cases, "/groups/controls": controls}
    return {
        **{f"{path}/maf": min(alleles(group)) / (2 * len(group)) for path, group in groups.items()},
        "/chi_squared": test.statistic,
        "/p_value": test.pvalue,
    }


if __name__ == "__main__":
    with Path(__file__).with_name("people.csv").open() as file:
        rows = list(csv.DictReader(file))
    print(json.dumps({f"snp{n}": figures(rows, f"snp{n}") for n in range(1, 5)}, indent=2))
