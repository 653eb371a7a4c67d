"""The machine code that runs a kernel over points, tables and chunks of rows, for all kernels."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from .ir import DOUBLE, INT, POINTER, Function, Module, Value
from .machine import MachineCode, Target

#: Rows are summed in chunks of this size, in order, so sums don't depend on who computed them.
CHUNK = 8192


class Header(NamedTuple):
    """One kernel and its jobs, as 64-bit integers. Tables have a row for each job."""

    before: Any
    rows: Any
    after: Any
    frame_size: Any
    width: Any
    #: The sums that have a lane for each row of a vector come first; then any others.
    laned_count: Any
    sum_count: Any
    sums_at: Any
    results_at: Any
    job_count: Any
    slot_count: Any
    column_count: Any
    input_count: Any
    output_count: Any
    #: For each slot, its input, or −1 to take the constant.
    slot_inputs: Any
    slot_constants: Any
    #: Results are added to outputs: pairs of (sources, the job's targets).
    scatter_count: Any
    sources: Any
    targets: Any
    #: The last dataset, the address of the row offsets, then each column's address and whether
    #: each dataset has its own values of it.
    tables: Any


def _address(value: Value, target: str = DOUBLE) -> Value:
    return value.cast("inttoptr", POINTER).to(target)


def _read_header(f: Function) -> Header:
    return Header(*(f.args[0].to(INT)[k] for k in range(len(Header._fields))))


def _define_chunk(module: Module) -> Function:
    """chunk(header, frame, table, dataset_start, first, count, sums): the sums of some rows."""
    f = Function(module, "chunk", [POINTER, POINTER, POINTER, INT, INT, INT, POINTER])
    h, (_, frame, table, dataset_start, first, count, sums) = _read_header(f), f.args
    table, lanes = table.to(INT), frame.offset(h.frame_size)
    plain, plain_count = lanes.offset(h.laned_count * h.width), h.sum_count - h.laned_count
    padded = plain.offset(plain_count)
    columns = padded.offset(h.column_count * h.width).to(POINTER)
    whole = count - count % h.width
    f.clear(sums, h.sum_count)
    # Whole vectors are read in place. The rest is copied, padded with its own first row.
    with f.loop(0, 2) as is_rest:
        rest = is_rest > 0
        rows = rest.select(count - whole, whole)
        with f.when(rows > 0):
            with f.loop(0, h.column_count) as c:
                source = _address(table[c * 2 + 2]).offset(table[c * 2 + 3] * dataset_start + first)
                columns[c] = rest.select(padded.offset(c * h.width), source)
                with f.loop(0, is_rest * h.width) as lane:
                    padded[c * h.width + lane] = source[whole + (lane < rows).select(lane, 0)]
            f.clear(lanes, h.laned_count * h.width + plain_count)
            f.call(_address(h.rows), "void", frame, columns, rows, lanes)
            with f.loop(0, rows.at_most(h.width)) as lane, f.loop(0, h.laned_count) as k:
                sums[k] = sums[k] + lanes[k * h.width + lane]
            with f.loop(0, plain_count) as k:
                sums[k + h.laned_count] = sums[k + h.laned_count] + plain[k]
    return f


def _define_run(module: Module) -> None:
    """run(header, points, point_count, which, outputs, stored, claims, finish).

    Without `stored` it does everything. With it, and for a single point and job, several threads
    call it: each stores the sums of the chunks that it is first to claim. A last call finishes.
    """
    chunk = _define_chunk(module)
    f = Function(module, "run", [POINTER, POINTER, INT, POINTER, POINTER, POINTER, POINTER, INT])
    h, (header, points, point_count, which, outputs, stored, claims, finish) = (
        _read_header(f),
        f.args,
    )
    scratch = (h.sum_count + h.column_count) * (h.width + 2)
    frame = f.call("malloc", POINTER, (h.frame_size + scratch + 1) * 8)
    lost = frame.offset(h.frame_size + scratch - h.sum_count)
    own_sums, totals = lost.offset(0 - h.sum_count), frame.offset(h.sums_at)
    has_which, storing = (p.cast("ptrtoint", INT).differs(0) for p in (which, stored))
    dataset, claimed = f.local(INT), f.local(INT)
    with f.loop(0, point_count) as b, f.loop(0, h.job_count) as job:
        point = points.offset(b * h.input_count)
        inputs = _address(h.slot_inputs, INT).offset(job * h.slot_count)
        constants = _address(h.slot_constants).offset(job * h.slot_count)
        with f.loop(0, h.slot_count) as s:
            frame[s] = (inputs[s] < 0).select(constants.offset(s), point.offset(inputs[s]))[0]
        f.call(_address(h.before), "void", frame)

        table = _address(h.tables, INT).offset(job * (h.column_count * 2 + 2))
        dataset[0] = 0
        with f.when(has_which):
            dataset[0] = which.to(INT)[b].at_most(table[0]).at_least(0)
        offsets = _address(table[1], INT).offset(dataset[0])
        start, count = offsets[0], offsets[1] - offsets[0]
        f.clear(totals, h.sum_count)
        f.clear(lost, h.sum_count)
        with f.loop(0, (count + (CHUNK - 1)) // CHUNK) as c:
            sums = storing.select(stored.offset(c * h.sum_count), own_sums)
            claimed[0] = 0
            with f.when(storing):
                claimed[0] = f.emit(INT, f"atomicrmw xchg {claims.offset(c)}, i64 1 monotonic")
            with f.when(claimed[0].equals(0)):
                rows = (count - c * CHUNK).at_most(CHUNK)
                f.call(chunk, "void", header, frame, table, start, c * CHUNK, rows, sums)
            with f.loop(0, h.sum_count) as k:  # Kahan's compensated sum
                term = sums[k] - lost[k]
                total = totals[k] + term
                error = (total - totals[k]) - term
                lost[k], totals[k] = error.equals(error).select(error, 0.0), total

        with f.when(finish > 0):
            f.call(_address(h.after), "void", frame)
            results, output = frame.offset(h.results_at), outputs.offset(b * h.output_count)
            targets = _address(h.targets, INT).offset(job * h.scatter_count)
            with f.loop(0, h.scatter_count) as k:
                output[targets[k]] = output[targets[k]] + results[_address(h.sources, INT)[k]]
    f.call("free", "void", frame)


@cache
def runner(processor: Target) -> Any:
    """The function `run`."""
    module = Module()
    _define_run(module)
    return MachineCode(module, processor).function("run", 8)
