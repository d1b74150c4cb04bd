"""`cgpi status`."""

from pathlib import Path

from cgpi_ray.cli.terminal import work_done
from cgpi_ray.execution.queue import WorkQueue
from cgpi_ray.experiment.reader import Study
from cgpi_ray.report.plan import plan_lines
from cgpi_ray.study.folder import Folder
from cgpi_ray.study.outputs import RequestFiles


def status(study: Path) -> None:
    folder = Folder.existing(study)
    writer, current = folder.active_writer(), RequestFiles.last_begun(folder)
    print(f"{folder.manifest['name']}, in {folder.path}")
    print(f"Running: {writer}" if writer else "Not running.")
    for files in RequestFiles.all(folder):
        request, running = files.request(), writer and current and current.key == files.key
        state = (
            "running"
            if running
            else "finished"
            if files.is_finished
            else "unfinished; run its command again to continue"
        )
        print(f"\nRequest {files.key}, {request.budget_name} budget: {state}")
        lines = [*request.command.splitlines(), *plan_lines(request)]
        several = len(request.arms) > len(request.suites)
        if files.is_finished and not running:
            stored = Study(folder.path, files.key)
            ranking, agents = stored.ranking, stored.agents
            lines += [
                f"Winner{f' of {row.algorithm}' * several} on {row.env}: {row.config}"
                for row in ranking[ranking["rank"] == 1].itertuples()
            ]
            failed = {
                (row.env, row.algorithm, row.config, row.seed): row.failure
                for row in agents.itertuples()
                if row.failure
            }
        else:
            queue = WorkQueue(folder, request)
            lines.append(f"Stored: {work_done(queue)}")
            failed = {place: cause for search in queue.searches for place, cause in search.failures.items()}
        lines += [
            f"Failed: {env}{f' {algorithm}' * several} {config} seed {seed}: {cause}"
            for (env, algorithm, config, seed), cause in failed.items()
        ]
        print(*(f"  {line}" for line in lines), sep="\n")
