"""A run's files under runs/KEY."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cgpi_ray.errors import UsageError
from cgpi_ray.study.files import DamagedError, decoded, json_bytes, read_json, require_present, unpack
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.migrations import upgraded_point
from cgpi_ray.study.runs import chunks
from cgpi_ray.study.runs.curves import Curve
from cgpi_ray.study.runs.run import Run

if TYPE_CHECKING:
    import pandas as pd


class RunFiles:
    def __init__(self, folder: Folder, run: Run) -> None:
        self._folder, self._run = folder, run
        self.path = folder.path / "runs" / run.key
        self.chunk_folder = self.path / chunks.FOLDER
        self._parent = RunFiles(folder, run.parent) if run.parent else None

    def _write(self, name: str, data: bytes) -> None:
        if not (self.path / "run.json").exists():
            self._folder.write(self.path / "run.json", json_bytes(self._run.definition))
        self._folder.write(self.path / name, data)

    def _holder(self, step: int) -> "RunFiles":
        """Up to its fork, a run is its parent."""
        return self._parent if self._parent and step <= self._run.fork else self

    def _own_curve(self) -> Curve:
        path = self.path / "curve.json"
        try:
            return (
                {int(step): upgraded_point(point) for step, point in read_json(path).items()} if path.exists() else {}
            )
        except (KeyError, TypeError):
            raise UsageError(f"{path} is damaged; delete it and run the sweep again to recompute it") from None

    def curve(self, until: int) -> Curve:
        """The points on the way to `until` that have been measured. Other requests' stopping points are left out."""
        points = self._own_curve()
        if self._parent:
            points |= {step: point for step, point in self._parent._own_curve().items() if step <= self._run.fork}
        return {step: points[step] for step in self._run.curve_steps(until) if step in points}

    def add_to_curve(self, points: Curve, origin: str) -> None:
        signed = {step: point | {"origin": origin} for step, point in points.items()}
        self._write("curve.json", json_bytes(dict(sorted((self._own_curve() | signed).items()))))

    def first_unmeasured(self, until: int) -> int | None:
        measured = self.curve(until)
        return next((step for step in self._run.curve_steps(until) if step not in measured), None)

    def require_curve(self, until: int, through: int) -> None:
        """That the curve on the way to `until` has all of its points up to the step `through`."""
        if (step := self.first_unmeasured(until)) and step <= through:
            path = require_present(self._holder(step).path / "curve.json")
            raise UsageError(f"{path} lacks step {step}; run the sweep again to recompute it")

    def diverged(self, until: int) -> int | None:
        """The step at which the run diverged, if it did by `until`."""
        if self._parent and (step := self._parent.diverged(min(until, self._run.fork))):
            return step
        path = self.path / "diverged.json"
        step = read_json(path)["step"] if path.exists() else None
        return step if step and step <= until else None

    def mark_diverged(self, step: int) -> None:
        self._write("diverged.json", json_bytes({"step": step}))

    def weights_path(self, step: int) -> Path:
        return self._holder(step).path / f"weights-{step}.safetensors"

    def has_weights(self, step: int) -> bool:
        return self.weights_path(step).exists()

    def weights(self, step: int) -> dict[str, Any]:
        return decoded(self.weights_path(step), unpack)

    def late_weights(self, until: int) -> list[dict[str, Any]]:
        return [self.weights(step) for step in self._run.late_steps(until)]

    def weight_steps(self) -> list[int]:
        inherited = self._parent.weight_steps() if self._parent else []
        return sorted({*self._stored("weights"), *(step for step in inherited if step <= self._run.fork)})

    def add_weights(self, step: int, data: bytes) -> None:
        self._write(f"weights-{step}.safetensors", data)

    def _stored(self, kind: str) -> dict[int, Path]:
        return {int(path.stem.removeprefix(f"{kind}-")): path for path in self.path.glob(f"{kind}-[0-9]*.safetensors")}

    def _checkpoints(self, until: int) -> list[tuple[int, Path]]:
        """Those that lead to `until`, newest first."""
        own = [
            (step, path)
            for kind in ("checkpoint", "fork")
            for step, path in self._stored(kind).items()
            if step <= until
        ]
        inherited = self._parent._checkpoints(min(until, self._run.fork)) if self._parent else []
        return sorted(own + inherited, reverse=True)

    def checkpoint_step(self, until: int) -> int:
        return next((step for step, _ in self._checkpoints(until)), 0)

    def checkpoint(self, until: int) -> tuple[int, bytes | None]:
        """The newest intact checkpoint that leads to `until`. Losing one costs time and changes no result."""
        for step, path in self._checkpoints(until):
            data = path.read_bytes()
            try:
                chunks.require_intact(self.chunk_folder, chunks.listed(unpack(data)))
            except DamagedError:
                path.unlink()
            else:
                return step, data
        return 0, None

    def has_fork(self, step: int) -> bool:
        return step in self._stored("fork")

    def add_fork(self, step: int, data: bytes) -> None:
        """A checkpoint that is never pruned, because other runs start from it."""
        self._write(f"fork-{step}.safetensors", data)

    def add_checkpoint(self, step: int, data: bytes) -> None:
        self._write(f"checkpoint-{step}.safetensors", data)
        stored = self._stored("checkpoint")
        steps = sorted(stored)
        # A request for fewer steps than the run has must be able to resume too.
        kept = steps[-2:] + [earlier for earlier in steps if earlier <= step][-2:]
        for old in set(steps) - set(kept):
            stored[old].unlink()
        chunks.prune(self.chunk_folder, [stored[each] for each in kept])

    def add_chunk(self, name: str, data: bytes) -> None:
        self._write(f"{chunks.FOLDER}/{name}", data)

    def returns_path(self, step: int, evaluation: str) -> Path:
        return self._holder(step).path / f"returns-{step}-{evaluation}.parquet"

    def has_returns(self, step: int, evaluation: str) -> bool:
        return self.returns_path(step, evaluation).exists()

    def returns(self, step: int, evaluation: str, episodes: int) -> "pd.DataFrame":
        """One row for each of `episodes`. A row's position says which target it belongs to, so none may be missing."""
        import pandas as pd  # a sweep's settings are checked before pandas loads

        def decode(data: bytes) -> pd.DataFrame:
            returns = pd.read_parquet(io.BytesIO(data), page_checksum_verification=True)
            if len(returns) != episodes or "origin" not in returns.attrs:
                raise DamagedError("it was rewritten")
            return returns

        return decoded(self.returns_path(step, evaluation), decode)

    def add_returns(self, step: int, evaluation: str, returns: "pd.DataFrame", origin: str) -> None:
        returns.attrs["origin"] = origin
        self._write(self.returns_path(step, evaluation).name, returns.to_parquet(write_page_checksum=True))
