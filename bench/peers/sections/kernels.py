"""The benchmarks of bench/kernels.cpp on one thread, each with its share of the machine's limit."""

import json
import re
import subprocess
from typing import Any

from .. import report
from ..options import Options


def row(result: dict[str, Any]) -> list[str]:
    kernel, _, shape = result["name"].partition("/threads")[0].replace("_", " ").partition("/")
    counter, unit = ("flops", "GFLOP/s") if "flops" in result else ("bytes", "GB/s")
    return [
        kernel,
        re.sub(r"(?<=\d)x(?=\d)", "×", shape),
        report.figure(result["real_time"]),
        f"{report.figure(result[counter] / 1e9)} {unit}",
        f"{result['% of limit']:.0f}%" if "% of limit" in result else "",
    ]


def measure(options: Options) -> str:
    flags = ["--benchmark_filter=/threads:1/", "--benchmark_min_time=0.2", "--benchmark_format=json"]
    results = json.loads(subprocess.check_output([options.bin / "bench_kernels", *flags]))["benchmarks"]
    rows = [row(result) for result in results if not result.get("error_occurred")]
    return report.table(["kernel", "shape", "time, µs", "rate", "share of the limit"], rows, labels=2)
