"""The appendix's claims as estimates with 95% intervals. Whole agents are resampled, alike for all methods."""

import numpy as np
from scipy.stats import rankdata

from cgpi_ray.evaluation.methods import PAPER_METHODS
from cgpi_ray.stats.aggregates import metrics
from cgpi_ray.stats.intervals import Bootstrap, has_no_width
from cgpi_ray.stats.unseen import discrete_tasks

BOOTSTRAP = Bootstrap(interval="agents", resamples=10_000, seed=0)
_NO_ALLOWANCE = np.zeros((2, 1))


class Agents:
    """One configuration's `agent_scores`. A statistic takes picks (resamples, seeds) and gives (resamples,)."""

    def __init__(self, agent_scores):
        self._table = agent_scores.dropna(subset="score").set_index(["method", "seed", "task"]).sort_index()
        self.harsh = self.matrix("GPI-S", "harsh")[0]
        self.seeds = len(self.matrix("GPI-S"))
        for method in self._table.index.unique("method"):
            if any(discrete_tasks(self.matrix(method)[:, tasks]).any() for tasks in (slice(None), self.harsh)):
                raise ValueError(f"the seeds of {method} tie too often for intervals from resampling alone")

    def matrix(self, method, column="score"):
        return self._table.loc[method, column].unstack().to_numpy()

    def iqm(self, method, picks, tasks=slice(None)):
        return metrics(self.matrix(method)[:, tasks], [picks[..., None]])[:, 0]

    def gain(self, method, versus, tasks=slice(None)):
        return lambda picks: self.iqm(method, picks, tasks) - self.iqm(versus, picks, tasks)

    def harsh_excess(self, method, versus):
        return lambda picks: self.gain(method, versus, self.harsh)(picks) - self.gain(method, versus)(picks)

    def change_against_gain(self, picks):
        """Spearman's correlation over targets, between Figure 10b's changed actions and 10a's gain over GPI-ST."""
        changed = self.matrix("CGPI-ST", "action_change")[picks].mean(axis=1)
        gains = np.column_stack([self.gain("CGPI-ST", "GPI-ST", [task])(picks) for task in range(len(self.harsh))])
        first, second = (rankdata(values, axis=1) - (len(self.harsh) + 1) / 2 for values in (changed, gains))
        return (first * second).sum(1) / np.sqrt(np.square(first).sum(1) * np.square(second).sum(1))

    def lowered_less_raised(self, picks):
        excess = self.matrix("CGPI-T", "upper_bounded") - self.matrix("CGPI-T", "lower_bounded")
        return excess[picks].mean(axis=(1, 2))

    def best_of_six(self):
        return max(PAPER_METHODS, key=lambda method: self.iqm(method, np.arange(self.seeds)[None])[0])

    def estimate(self, statistic):
        """Value, low and high. There is no interval if no resample moves the value."""
        value = statistic(np.arange(self.seeds)[None])
        draws = np.concatenate([statistic(picks[..., 0]) for picks in BOOTSTRAP.picks((self.seeds, len(self.harsh)))])
        ends = BOOTSTRAP.limits(value, draws[np.isfinite(draws), None], self.seeds, _NO_ALLOWANCE)[:, 0]
        return value[0], *np.where(has_no_width(ends), np.nan, ends)

    def claims(self):
        """Each holds if its statistic is above 0."""
        plain = PAPER_METHODS[:3]
        return {
            **{f"CGPI-T beats {versus}": self.gain("CGPI-T", versus) for versus in plain},
            "CGPI-S beats GPI-S": self.gain("CGPI-S", "GPI-S"),
            **{
                f"CGPI-T's lead over {versus} is larger on harsh targets": self.harsh_excess("CGPI-T", versus)
                for versus in plain
            },
            "More changed actions go with larger gains": self.change_against_gain,
            "U changes more values than L": self.lowered_less_raised,
            # GPI-ST is CGPI-T with only L.
            "U alone gains more than L alone": self.gain("CGPI-T-upper", "GPI-ST"),
        }


def verdict(value, low, high):
    return "confirmed" if low > 0 else "not confirmed" if high < 0 else "undecided"
