"""The commands of `parry`. Each imports what it needs when it is called, which keeps `--help` quick."""

import io
import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

import bench
from bench.core.errors import InputError, Stopped

app = typer.Typer(
    help="Which defense should protect this text classifier, and what does it cost?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

MatrixName = Annotated[str | None, typer.Argument(metavar="[PRESET|matrix.yaml]", help="By default the preset quick.")]
Datasets = Annotated[list[str] | None, typer.Option("--dataset", help="A name, file or folder. Repeatable.")]
Victims = Annotated[list[str] | None, typer.Option("--victim", help="NAME or NAME:key=value,... Repeatable.")]
Defenses = Annotated[list[str] | None, typer.Option("--defense", help="Likewise; FIRST@SECOND stacks two.")]
Attacks = Annotated[list[str] | None, typer.Option("--attack", help="Likewise.")]
Threats = Annotated[list[str] | None, typer.Option("--threat", help="What attacks may do, as words:k=2. Repeatable.")]
Seeds = Annotated[list[int] | None, typer.Option("--seed", help="Repeatable.")]
Samples = Annotated[int | None, typer.Option(help="How many examples are attacked.")]
Plugins = Annotated[list[str] | None, typer.Option("--plugin", help="A file or module with your classes. Repeatable.")]
Out = Annotated[Path, typer.Option(help="The results folder.")]
OutOrExport = Annotated[Path, typer.Option(help="The results folder, or an export.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Merge = Annotated[
    list[Path] | None, typer.Option(help="A folder, an export or published, to rank with it. Repeatable.")
]
ExportName = Annotated[Path | None, typer.Option(metavar="NAME.json", help="Also write the cells, for sharing.")]
RUNS = Path("runs")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"parry {version('parrybench')}")
        raise typer.Exit


@app.callback()
def start(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    from bench.reporting.console import logging_to, make_console

    context.with_resource(logging_to(make_console()))


@app.command("audit", help="Run a matrix with the attacks added that do not trust a defense's scores, and flag it.")
@app.command()
def run(
    context: typer.Context,
    matrix: MatrixName = None,
    datasets: Datasets = None,
    victims: Victims = None,
    defenses: Defenses = None,
    attacks: Attacks = None,
    threats: Threats = None,
    seeds: Seeds = None,
    samples: Samples = None,
    clean_samples: Annotated[int | None, typer.Option(help="Cap the texts behind CA.")] = None,
    split: Annotated[str | None, typer.Option(help="Measure on train, validation or, by default, test.")] = None,
    plugins: Plugins = None,
    out: Out = RUNS,
    device: Device = "auto",
    workers: Annotated[int | None, typer.Option(help="By default one for each GPU, or up to 4 on CPU.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on a Ray cluster; local starts one.")] = None,
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="Fail a job that takes longer.")] = None,
    export: ExportName = None,
    merge: Merge = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the jobs and stand-ins, and stop.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Redo this run's jobs, training included.")] = False,
    fail_under: Annotated[
        float | None, typer.Option(metavar="PERCENT", help="Exit with 3 if a defense's worst case is below this.")
    ] = None,
) -> None:
    """Train, attack, log to MLflow and render the leaderboard."""
    from bench.cli.gate import GATE_FAILED, apply_gate, check_threshold

    check_threshold(fail_under, dry_run)
    cells = bench.run(
        matrix,
        datasets=datasets,
        victims=victims,
        defenses=defenses,
        attacks=attacks,
        threats=threats,
        seeds=seeds,
        samples=samples,
        clean_samples=clean_samples,
        split=split,
        plugins=plugins,
        out=out,
        device=device,
        workers=workers,
        ray=ray,
        time_limit=time_limit,
        export=export,
        audit=context.info_name == "audit",
        dry_run=dry_run,
        force=force,
        merge=merge or (),
    )
    verdicts = [] if fail_under is None else list(apply_gate(cells.to_dict("records"), fail_under))
    for verdict in verdicts:
        _tell(verdict.message, "" if verdict.passed else "red")
    if (cells["status"] == "failed").any():
        raise typer.Exit(1)
    if not all(verdict.passed for verdict in verdicts):
        raise typer.Exit(GATE_FAILED)


@app.command()
def leaderboard(
    format: Annotated[str, typer.Option(help="html, md, csv, json or latex.")] = "html",
    out: OutOrExport = RUNS,
    merge: Merge = None,
    datasets: Datasets = None,
    victims: Victims = None,
    defenses: Defenses = None,
    attacks: Attacks = None,
    threats: Threats = None,
    seeds: Seeds = None,
    samples: Annotated[int | None, typer.Option(help="Only cells with this many examples.")] = None,
    split: Annotated[str | None, typer.Option(help="Only cells of train, validation or test.")] = None,
    export: ExportName = None,
) -> None:
    """Write OUT/leaderboard/index.html, or print another format. Filters choose the cells that are ranked."""
    from bench.api.views import write_export, write_leaderboard

    names = {"datasets": datasets, "victims": victims, "defenses": defenses, "attacks": attacks, "threats": threats}
    filters = {**names, "seeds": seeds, "samples": samples, "split": split}
    if format == "html":
        print(write_leaderboard(out, merge or (), **filters))
    else:
        sys.stdout.write(bench.render(out, format, merge=merge or (), **filters))
    if export:
        _tell(f"Export: {write_export(export, out, merge or (), **filters)}", "")


@app.command()
def report(out: OutOrExport = RUNS, merge: Merge = None) -> None:
    """Print each attack's effect and each defense's recovery, with paired tests, as Markdown."""
    sys.stdout.write(bench.report(out, merge=merge or ()))


@app.command()
def examples(
    datasets: Datasets = None,
    victims: Victims = None,
    defenses: Defenses = None,
    attacks: Attacks = None,
    threats: Threats = None,
    seeds: Seeds = None,
    samples: Annotated[int | None, typer.Option(help="Only cells with this many examples.")] = None,
    split: Annotated[str | None, typer.Option(help="Only cells of train, validation or test.")] = None,
    outcomes: Annotated[
        list[str] | None,
        typer.Option("--outcome", help="success, failure, budget, skipped, error or verified. Repeatable."),
    ] = None,
    out: OutOrExport = RUNS,
) -> None:
    """Print per-example records as JSON Lines."""
    for record in bench.examples(
        out,
        datasets=datasets,
        victims=victims,
        defenses=defenses,
        attacks=attacks,
        threats=threats,
        seeds=seeds,
        samples=samples,
        split=split,
        outcomes=outcomes,
    ):
        print(json.dumps(record))


@app.command("list")
def list_(
    what: Annotated[str | None, typer.Argument(help="A kind such as defenses, or a name to see its options.")] = None,
    plugins: Plugins = None,
) -> None:
    """Show what is registered, or one component's options."""
    from bench.cli.catalogue import show

    show(what, plugins or [])


@app.command()
def predict(
    texts: Annotated[list[str] | None, typer.Argument(help="Two for a pair. By default standard input.")] = None,
    defense: Annotated[str | None, typer.Option(help="As the leaderboard shows it, or an exported bundle.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Needed only if several match.")] = None,
    victim: Annotated[str | None, typer.Option(help="Likewise.")] = None,
    threat: Annotated[str | None, typer.Option(help="Likewise: the threat that it was trained against.")] = None,
    seed: Annotated[int | None, typer.Option(help="Likewise: the seed that it was trained with.")] = None,
    plugins: Plugins = None,
    out: Out = RUNS,
    device: Device = "auto",
) -> None:
    """Classify new text with a trained defense, and print JSON Lines."""
    from bench.cli.predicting import print_predictions

    classifier = bench.load(
        defense, dataset=dataset, victim=victim, threat=threat, seed=seed, plugins=plugins or (), out=out, device=device
    )
    print_predictions(classifier, texts)


@app.command("export")
def export_(
    to: Annotated[Path, typer.Option(metavar="FOLDER", help="The folder to make. It must be new or empty.")],
    defense: Annotated[str | None, typer.Option(help="As the leaderboard shows it.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Needed only if several match.")] = None,
    victim: Annotated[str | None, typer.Option(help="Likewise.")] = None,
    threat: Annotated[str | None, typer.Option(help="Likewise: the threat that it was trained against.")] = None,
    seed: Annotated[int | None, typer.Option(help="Likewise: the seed that it was trained with.")] = None,
    data: Annotated[str | None, typer.Option(help="Where the data set is, if not where the run named it.")] = None,
    bundle: Annotated[bool, typer.Option("--bundle", help="For bench.load, even if transformers would do.")] = False,
    plugins: Plugins = None,
    out: Out = RUNS,
    device: Device = "auto",
) -> None:
    """Write a trained defense as a folder for deployment, if that gives the measured labels."""
    folder = bench.export(
        defense,
        to=to,
        dataset=dataset,
        victim=victim,
        threat=threat,
        seed=seed,
        data=data,
        bundle=bundle,
        plugins=plugins or (),
        out=out,
        device=device,
    )
    print(folder)


@app.command()
def check(
    defenses: Annotated[list[str] | None, typer.Option("--defense", help="By default all the plug-ins' own.")] = None,
    plugins: Plugins = None,
    dataset: Annotated[str, typer.Option(help="A few hundred of its rows are used.")] = "mr",
    victim: Annotated[str | None, typer.Option(help="By default a briefly trained bert-tiny.")] = None,
    device: Device = "auto",
) -> None:
    """Test that a defense keeps the rules: probabilities, randomness, batching, reloading, memory, rejections."""
    from bench.api.conformance import Finding
    from bench.reporting.console import make_console, say

    console = make_console(stderr=False)

    def report(finding: Finding) -> None:
        if finding.problem:
            say(console, f"FAIL {finding.defense}: {finding.check}: {finding.problem}", "red")
        else:
            say(console, f"ok   {finding.defense}: {finding.check}")

    findings = bench.check(
        defenses, plugins=plugins or (), dataset=dataset, victim=victim, device=device, report=report
    )
    if any(finding.problem for finding in findings):
        raise typer.Exit(1)


@app.command()
def fetch(
    matrix: MatrixName = None,
    datasets: Datasets = None,
    victims: Victims = None,
    defenses: Defenses = None,
    attacks: Attacks = None,
    threats: Threats = None,
    plugins: Plugins = None,
    audit: Annotated[bool, typer.Option("--audit", help="Also what its audit needs.")] = False,
) -> None:
    """Download what a run would need, so that it can run offline."""
    notes = bench.fetch(
        matrix,
        audit=audit,
        datasets=datasets,
        victims=victims,
        defenses=defenses,
        attacks=attacks,
        threats=threats,
        plugins=plugins,
    )
    for note in notes:
        _tell(f"Stand-in: {note}")
    _tell("Everything that this run needs is on disk.")


@app.command()
def sync(out: Out = RUNS) -> None:
    """Bring MLflow into line with the stored records."""
    _tell(f"{bench.sync(out)} MLflow runs added or updated.")


@app.command()
def rm(
    datasets: Datasets = None,
    victims: Victims = None,
    defenses: Defenses = None,
    attacks: Attacks = None,
    threats: Threats = None,
    seeds: Seeds = None,
    samples: Annotated[int | None, typer.Option(help="Only cells with this many examples.")] = None,
    split: Annotated[str | None, typer.Option(help="Only cells of train, validation or test.")] = None,
    out: Out = RUNS,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the cells, and remove none.")] = False,
) -> None:
    """Remove the cells that match, from the results, the page and MLflow."""
    from bench.cli.housekeeping import show_removed

    names = {"datasets": datasets, "victims": victims, "defenses": defenses, "attacks": attacks, "threats": threats}
    show_removed(bench.rm(out, **names, seeds=seeds, samples=samples, split=split, dry_run=dry_run), dry_run)


@app.command()
def gc(
    out: Out = RUNS,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show it, and delete nothing.")] = False,
) -> None:
    """Show and then free what no cell needs, a stopped run's unfinished work included."""
    from bench.cli.housekeeping import show_freed, show_garbage

    show_freed(bench.gc(out, dry_run=dry_run, report=lambda found: show_garbage(found, out)), dry_run)


@app.command()
def ui(out: Out = RUNS, port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Serve MLflow's UI on this machine."""
    from bench.cli.server import serve

    serve(out, port)


def _tell(message: str, style: str = "") -> None:
    from bench.reporting.console import make_console, say

    say(make_console(), message, style)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # whatever the locale, since the output is often saved as a file
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="parry")
    except InputError as error:
        _tell(f"Error: {error}", "red")
        sys.exit(1 if isinstance(error, Stopped) else 2)
    except BrokenPipeError:  # as under `parry examples | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
