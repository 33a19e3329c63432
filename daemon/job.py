"""Sets up one `run` or `predict`, and runs it."""

from __future__ import annotations

import logging
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tailrace.connectors.options import KafkaOptions, ReadOptions
from tailrace.connectors.registry import is_topic, open_sink, open_source
from tailrace.connectors.sinks import FileSink, Sink
from tailrace.daemon.board import Board
from tailrace.daemon.clock import Clock
from tailrace.daemon.committer import Committer
from tailrace.daemon.errors import UsageError
from tailrace.daemon.intake import Intake
from tailrace.daemon.loop import Loop
from tailrace.daemon.preflight import preflight, preflight_labels
from tailrace.daemon.processing import Processor
from tailrace.daemon.progress_bar import progress_bar
from tailrace.daemon.replay import FIRST_PASS, Replay
from tailrace.daemon.replica import Replica
from tailrace.daemon.resume import check_start, progress_for, state_for
from tailrace.daemon.settings import Settings, read_options
from tailrace.daemon.state import State
from tailrace.daemon.store import FolderStore, Store, open_store
from tailrace.daemon.summary import summarise
from tailrace.daemon.warmup import warm_up

log = logging.getLogger("tailrace")


def run_job(settings: Settings) -> dict[str, Any]:
    """Returns the summary."""
    _check(settings)
    settings = _with_default_state(settings)
    with ExitStack() as stack:
        store = (
            stack.enter_context(closing(open_store(settings)))
            if settings.keeps_state and not settings.frozen
            else None
        )
        if store:
            stack.enter_context(store.writing())
        board = stack.enter_context(serving_board(settings))
        loop = open_loop(settings, store, open_replica(settings, board, stack), stack)
        loop.on_batch = stack.enter_context(progress_bar(settings))
        started = time.monotonic()
        with stopped_by_signals(loop.stop):
            run_loop(loop, board)
        seconds = time.monotonic() - started
    state, replay, rejects = loop.state, loop.replay, loop.processor.rejects
    summary, counts = summarise(state, frozen=settings.frozen), loop.processor.counts
    summary["this_run"] = asdict(counts) | {"seconds": seconds}
    if settings.report:
        from tailrace.daemon.web.report import write_report

        write_report(settings.report, loop, board)
    if loop.stopping:
        resumable = settings.keeps_state and not settings.frozen and settings.source != "-"
        summary["notes"].append(
            "Stopped by a signal." + (" The same command carries on." if resumable else "")
        )
    elif not loop.begun:
        log.info("no new rows in %s%s", replay.source.title, " within --limit" * replay.at_limit)
    if counts.rejected:
        where = f"They are in {rejects.title}." if rejects else "--rejects FILE keeps them."
        summary["notes"].append(f"{counts.rejected:,} rejected. {where}")
    return summary


def open_replica(settings: Settings, board: Board, stack: ExitStack) -> Replica | None:
    if not settings.frozen:
        return None
    replica = Replica(stack.enter_context(closing(open_store(settings))))
    if settings.endless:
        stack.enter_context(replica.following(board))
    return replica


def open_loop(settings: Settings, store: Store | None, replica: Replica | None, stack: ExitStack) -> Loop:
    saved = replica.saved if replica else store.load() if store else None
    state, options = state_for(settings, saved), read_options(settings)
    replay = open_replay(settings, state, options, stack)
    labels = _open_labels(settings, state, options, stack)
    if waitlist := state.waitlist:
        for own in filter(None, (replay, labels)):
            own.clock = Clock(waitlist.wait, waitlist.clock)
        if isinstance(store, FolderStore):
            store.held_files = lambda: waitlist.backlog.files
    if done := replay.done(FIRST_PASS):
        log.info("carrying on after the first %s rows of %s", f"{done:,}", replay.source.title)
    options.kafka.state_id = state.id
    options.kafka.topics = [own.source.topic for own in (replay, labels) if own and own.source.topic]
    out, rejects, sinks = _open_sinks(settings, state, options.kafka, fell_back=bool(store and store.damaged))
    committer = stack.enter_context(closing(Committer(sinks, store)))
    return Loop(state, replay, labels, settings, Processor(state, replay, settings, out, rejects), committer)


def run_loop(loop: Loop, board: Board) -> None:
    if loop.settings.endless or board.served:
        warm_up(loop.state, served=board.served)
        loop.begin()  # So that a start at the latest offset is not forgotten by a crash.
        log.info("reading %s", loop.replay.source.title, extra={"event": "started"})
    Intake(loop).replay_journal()
    with board.showing(loop):
        loop.run()


@contextmanager
def serving_board(settings: Settings) -> Iterator[Board]:
    board = Board()
    with ExitStack() as stack:
        if settings.http != "off" and (settings.http is not None or settings.endless):
            from tailrace.daemon.web.server import serving

            stack.enter_context(serving(board, settings.http, settings.token))
        if board.served or settings.report:
            stack.enter_context(board.sampling())
        yield board


def _check(settings: Settings) -> None:
    if not settings.source and settings.http in (None, "off"):
        raise UsageError("name a SOURCE, or take samples over HTTP with --http 127.0.0.1:8470")
    if settings.report:
        from tailrace.daemon.web.report import check_report

        check_report(settings.report, overwrite=settings.overwrite)
    if settings.labels and (settings.epochs > 1 or settings.holdout):
        raise UsageError("--epochs and --holdout need the labels in the source itself, not in --labels")
    if settings.labels == settings.source:
        raise UsageError("--labels is the source itself. Late labels in the same stream need no option")
    if settings.exactly_once:
        topics = [
            own
            for own in (settings.source, settings.out, settings.rejects, settings.labels)
            if own and is_topic(own)
        ]
        if (
            not (is_topic(settings.source) and is_topic(settings.out or ""))
            or len({own.rpartition("/")[0] for own in topics}) > 1
        ):
            raise UsageError(
                "--exactly-once needs a topic to read and a topic for --out, with all topics at one address"
            )


def _with_default_state(settings: Settings) -> Settings:
    """An endless run is never without a state, so that a first try does not lose what it learned."""
    if settings.keeps_state or not settings.endless:
        return settings
    folder = Path(
        "tailrace-state", re.sub(r"[^\w.-]|^\.*$", "_", Path(settings.source or "http").absolute().name)
    )
    log.info("keeping state in %s; --state names another folder", folder.absolute())
    return replace(settings, state=folder)


def open_replay(settings: Settings, state: State, options: ReadOptions, stack: ExitStack) -> Replay:
    """The source, checked against the state and ready to go on from where it was left."""
    options.label, options.image, options.kafka.state_id = state.schema.label, state.image, state.id
    source = stack.enter_context(closing(open_source(settings.source, replace(options))))
    check_start(source, state, settings)
    progress = progress_for(source, state, settings)
    preflight(source, state.schema, settings)
    progress.position = source.start() or progress.position
    return Replay(source, state.schema, progress, settings)


def _open_labels(settings: Settings, state: State, options: ReadOptions, stack: ExitStack) -> Replay | None:
    if not settings.labels:
        return None
    plain = Settings(settings.labels, frozen=settings.frozen)
    source = stack.enter_context(
        closing(open_source(settings.labels, replace(options, format=None, inbox=None)))
    )
    schema, progress = state.schema.for_labels(), progress_for(source, state, plain)
    preflight_labels(source, schema, new_source=progress.position is None)
    progress.position = source.start() or progress.position
    return Replay(source, schema, progress, plain, labels_only=True)


def _open_sinks(
    settings: Settings, state: State, kafka: KafkaOptions, *, fell_back: bool
) -> tuple[Sink | None, Sink | None, dict[str, Sink]]:
    """The sinks for predictions and for rejects, and both by their names in the state."""
    default_rejects = (
        str(settings.state / "rejects.jsonl") if settings.state and not settings.frozen else None
    )
    out = open_sink(settings.out, kafka) if settings.out else None
    rejects_address = settings.rejects or default_rejects
    rejects = open_sink(rejects_address, kafka, lazy=not settings.rejects) if rejects_address else None
    sinks = {_name_in_state(sink, settings.state): sink for sink in (out, rejects) if sink}
    if out and rejects and len(sinks) < 2:
        raise UsageError("--out and --rejects name the same place")
    inputs = [address for address in (settings.source, settings.labels) if address]
    for name, sink in sinks.items():
        if (is_topic(sink.title) and sink.title in [*inputs, settings.state_topic]) or (
            isinstance(sink, FileSink) and any(_is_input(sink.path, own) for own in inputs)
        ):
            raise UsageError(f"{sink.title} is the input. Name another place to write")
        position = state.sinks.get(name)
        if position and fell_back:  # A later run, whose snapshot is lost, may have added to it.
            position = position | {"ended": False}
        sink.claim(position, overwrite=settings.overwrite)
    for sink in sinks.values():
        sink.open()
    return out, rejects, sinks


def _is_input(path: Path, source: str) -> bool:
    read = Path("/dev/stdin" if source == "-" else source)
    return path.exists() and read.exists() and path.samefile(read)


def _name_in_state(sink: Sink, folder: Path | None) -> str:
    """Relative for a file inside the state folder, so that the folder can be moved."""
    return sink.name.removeprefix(f"{folder.resolve()}/") if folder else sink.name


@contextmanager
def stopped_by_signals(end: Callable[[], None]) -> Iterator[None]:
    """SIGINT and SIGTERM end the loop after its batch. A second SIGINT ends the process at once."""

    def stop(number: int, frame: object) -> None:
        end()
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
